//! What a break needs, in a sentence.

use faultgate_corpus::record::Fired;
use faultgate_corpus::scenario::Trigger;

use crate::Case;

/// Such as "needs `sync=false` and power loss on n1 after a write of *.wal". True of a case that
/// has been shrunk, with the steps that fired in it.
pub fn needs(Case { campaign, scenario }: &Case, fired: &[Fired]) -> String {
    let baseline = campaign.baseline();
    let changed = scenario.config.iter().filter(|(name, value)| baseline.get(*name) != Some(value));
    let mut parts: Vec<_> = changed.map(|(name, value)| format!("`{name}={value}`")).collect();
    let fault = |fired: &Fired| {
        let step = &scenario.steps[fired.step - 1];
        let nodes: Vec<_> = fired.nodes.iter().map(ToString::to_string).collect();
        let point = match &step.when {
            Trigger::Io { edge, op, file: Some(file), .. } => format!(" {edge} a {op} of {file}"),
            Trigger::Io { edge, op, .. } => format!(" {edge} a {op}"),
            _ => String::new(),
        };
        format!("{} on {}{point}", step.fault, nodes.join(", "))
    };
    let faults: Vec<_> = fired.iter().map(fault).collect();
    parts.push(if faults.is_empty() { "no fault".into() } else { faults.join(", then ") });
    format!("needs {}", parts.join(" and "))
}

#[cfg(test)]
mod tests {
    use faultgate_corpus::fault::FaultKind;
    use faultgate_corpus::{NodeId, VirtualTime};

    use super::*;
    use crate::shrink::tests::case;

    #[test]
    fn it_names_changed_values_and_the_faults_that_fired() {
        let fired = |step, kind, node| Fired {
            step,
            kind,
            at: VirtualTime::ZERO,
            nodes: vec![NodeId(node)],
        };
        assert_eq!(
            needs(&case(), &[fired(3, FaultKind::PowerLoss, 0), fired(4, FaultKind::Restart, 2)]),
            "needs `sync=false` and `verbose=true` and power loss on n1, \
             then restart on n3 after a write of *.wal"
        );
        let mut plain = case();
        plain.scenario.config = plain.campaign.baseline();
        assert_eq!(needs(&plain, &[]), "needs no fault");
    }
}

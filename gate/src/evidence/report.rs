//! The bundle's page.

use faultgate_corpus::Digest;
use faultgate_corpus::record::Slot;
use faultgate_policies::{Decision, Group};
use minijinja::value::ViaDeserialize;
use minijinja::{Environment, UndefinedBehavior, context};

use super::{Evidence, REPORT, Signer, scenario_path, shrunk_path};
use crate::deployed::located;
use crate::verdict::{PROFILE_CAVEAT, figures, learned, left_out, pardon, sentence, unlearned};

pub fn page(evidence: &Evidence, records_root: Digest, signer: &Signer) -> String {
    let Evidence { decision, policy, account, .. } = *evidence;
    let shown = |group: &Group| {
        context! { group, pardon => pardon(group), sentence => located(decision, sentence(account, group)), shrunk => shrunk_path(account, group) }
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("scenario_path", |slot: ViaDeserialize<Slot>| scenario_path(*slot));
    let values = context! {
        decision,
        system => evidence.campaign.system.name,
        policy => policy.name,
        findings => decision.findings.iter().map(shown).collect::<Vec<_>>(),
        hazards => decision.hazards.iter().map(shown).collect::<Vec<_>>(),
        figures => [figures(decision, policy), learned(decision, account)].concat(),
        caveat => PROFILE_CAVEAT,
        left_out => [left_out(decision, policy), unlearned(&account.unlearned)].concat(),
        explained_doubts => Decision::EXPLAINED_DOUBTS,
        untested => decision.untested_cells.iter().map(ToString::to_string).collect::<Vec<_>>(),
        subjects => evidence.subjects,
        commit => evidence.commit.map(|commit| &commit.id),
        seed => evidence.seed,
        overrides => evidence.overrides.flags(),
        records_root,
        key => signer.key_id(),
        self_attested => signer.local_public_path().is_some(),
    };
    // A name that ends in .html makes the engine escape every value.
    let page = templates.render_named_str(REPORT, include_str!("report.html"), values);
    page.expect("the template is tested")
}

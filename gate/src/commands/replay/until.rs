//! `replay --until`: stops a scenario at an instant, and looks into its nodes.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::{fs, io};

use faultgate_corpus::record::{Details, Fingerprint};
use faultgate_corpus::scenario_file::ScenarioFile;
use faultgate_corpus::{NodeId, VirtualTime};
use faultgate_image::{Image, exposure};
use faultgate_report::{Answer, CliError, Exit, quoted};
use faultgate_scenario::{Look, Until};

use super::recording::{OTHER_BINARIES, Recording, cannot_write, is_on_others, record};
use super::story::{narrate, time, timeline};

const DATA: &str = "data";
const DATA_ARCHIVE: &str = "data.tar";
const CORE: &str = "core";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Stop the cluster at this virtual time, such as 12.5s, and leave its data and logs to inspect
    #[arg(long, value_name = "TIME", conflicts_with = "tries")]
    pub until: Option<VirtualTime>,
    /// Open a shell on this node then, which reads standard input
    #[arg(long, value_name = "NODE", requires = "until", group = "look")]
    shell: Option<NodeId>,
    /// A directory of programs for the shell, which sees it as /tools
    #[arg(long, value_name = "DIR", requires = "shell")]
    tools: Option<PathBuf>,
    /// After the shell, run the scenario on to its end
    #[arg(long, requires = "shell")]
    resume: bool,
    /// Have this node's JVM or Go runtime print its threads then
    #[arg(long, value_name = "NODE", requires = "until", group = "look")]
    threads: Option<NodeId>,
    /// Write a core file of this node's server then, for GDB
    #[arg(long, value_name = "NODE", requires = "until", group = "look")]
    core: Option<NodeId>,
}

impl Args {
    fn check(&self, file: &ScenarioFile, json: bool) -> Result<(), CliError> {
        let nodes = file.campaign.system.nodes;
        if let Some(node) = self.shell.or(self.threads).or(self.core).filter(|it| it.0 >= nodes) {
            return Err(CliError::bad_input(format!("there is no {node} among {nodes} nodes")));
        } else if json && self.shell.is_some() {
            return Err(CliError::bad_input(
                "a shell needs standard output, so it takes no --json",
            ));
        }
        self.tools.iter().try_for_each(|dir| {
            let real = dir.canonicalize().map_err(|error| error.to_string());
            let checked = real.and_then(|real| exposure::check_for_secrets(&real));
            checked.map_err(|why| CliError::bad_input(format!("--tools {}: {why}", dir.display())))
        })
    }

    fn in_dir(&self, at: VirtualTime, dir: &Path) -> Until {
        let shell = Look::shell(io::stdin().is_terminal(), self.tools.clone());
        let look = (self.shell.map(|node| (node, shell)))
            .or(self.threads.map(|node| (node, Look::Threads)))
            .or(self.core.map(|node| (node, Look::Core(dir.join(CORE)))));
        Until { at, look, data: (!self.resume).then(|| dir.join(DATA_ARCHIVE)) }
    }
}

fn unpack(dir: &Path) -> io::Result<PathBuf> {
    let (archive, data) = (dir.join(DATA_ARCHIVE), dir.join(DATA));
    fs::create_dir_all(&data).and_then(|()| fs::remove_dir_all(&data))?;
    tar::Archive::new(fs::File::open(&archive)?).unpack(&data)?;
    fs::remove_file(archive).map(|()| data)
}

/// What a node has printed from some time on.
fn printed(details: &Details, node: NodeId, from: VirtualTime) -> Vec<String> {
    let lines = details.logs.get(&node.to_string()).into_iter().flat_map(|log| log.lines());
    let is_late = |at: &str| at.parse().is_ok_and(|at: f64| at >= from.as_secs_f64());
    let late = lines.filter_map(|line| line.split_once(' ').filter(|(at, _)| is_late(at)));
    late.map(|(_, text)| text.replace('\t', "    ")).collect()
}

/// The command that opens a core file with the files that the node ran.
fn gdb_command(image: &Image, program: &Path, core: &Path) -> String {
    let root = image.root.as_ref().map_or(Path::new("/"), |root| &root.dir);
    let own = image.subjects.iter().map(|it| image.paths(it)).find(|(_, seen)| seen == program);
    let program = own.map_or(root.join(program.strip_prefix("/").unwrap_or(program)), |it| it.0);
    let settings = [("sysroot", root), ("solib-search-path", &image.dir.join("lib"))]
        .map(|(name, dir)| quoted(format!("set {name} {}", dir.display()).as_ref()));
    format!("gdb -iex {} {} {}", settings.join(" -iex "), quoted(&program), quoted(core))
}

/// Unless the run is resumed nothing is judged, since it has not had its heal and its final reads.
pub fn run(
    (file, image, fingerprint): (&ScenarioFile, &Image, &Fingerprint),
    (until, args): (VirtualTime, &Args),
    trace: bool,
    json: bool,
) -> Result<Answer, CliError> {
    args.check(file, json)?;
    let Recording { dir, facts, details, .. } =
        record(file, image, trace, Some(&|dir| args.in_dir(until, dir)))?;
    let (at, other_binaries) = (facts.virtual_time.min(until), is_on_others(file, image));
    if at < until && args.shell.or(args.threads).or(args.core).is_some() {
        return Err(CliError::bad_input(format!(
            "the scenario ends at {}, before {until}",
            at.coarse()
        )));
    }
    let logs = format!("node logs and history: {}", dir.display());
    if args.resume {
        let exit = match facts.doubt() {
            _ if facts.breaks().next().is_some() => Exit::FAIL,
            Some(_) => Exit::UNDECIDED,
            None => Exit::PASS,
        };
        return Ok(Answer {
            exit,
            ..Answer::new(().into(), [narrate(&facts, &details), vec![logs]].concat())
        });
    }
    let data = unpack(&dir).map_err(cannot_write)?;
    let cut_short = facts.inconclusive.filter(|_| at < until);
    let threads = args.threads.map(|node| printed(&details, node, until));
    let gdb = details
        .inspection
        .dumped
        .as_ref()
        .map(|it| gdb_command(image, it.as_ref(), &dir.join(CORE)));
    let object = serde_json::json!({
        "stopped_at": at.as_secs_f64(),
        "inconclusive": cut_short,
        "other_binaries": other_binaries,
        "data": data.to_string_lossy(),
        "logs": dir.to_string_lossy(),
        "threads": threads,
        "gdb": gdb,
    });
    let mut lines = timeline(&details);
    let how = if at < until { "the scenario ended" } else { "the cluster was stopped" };
    lines.push(format!("{}  {how}", time(facts.virtual_time.max(at))));
    lines.extend(threads.into_iter().flatten());
    lines.extend([logs, format!("data directories: {}", data.display())]);
    lines.extend(
        gdb.map(|command| format!("to open the core file:\n  {command}"))
            .iter()
            .flat_map(|it| it.lines().map(String::from)),
    );
    lines.extend(cut_short.iter().flat_map(|why| {
        format!("inconclusive: {why}").lines().map(String::from).collect::<Vec<_>>()
    }));
    if other_binaries {
        lines.push(OTHER_BINARIES.into());
    } else if file.expected.as_ref().is_some_and(|it| it.fingerprint != *fingerprint) {
        lines.push("this is another environment than the scenario was recorded in".into());
    }
    Ok(Answer::new(object, lines))
}

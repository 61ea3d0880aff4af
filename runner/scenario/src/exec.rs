//! Runs one program under the supervisor, with the machine's own software, for `faultgate exec`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use faultgate_corpus::{ByteSize, Digest, Seed, VirtualTime};
use faultgate_image::exposure::{self, OWN_DIRS};
use faultgate_sim::{
    Abort, Command, Event, ExitStatus, HostId, HostSpec, Limits, Mount, Sim, Spec, Stream,
};

const LIMITS: Limits = Limits {
    stops: 20_000_000,
    processes: 256,
    disk: ByteSize(1 << 30),
    memory: ByteSize(4 << 30),
    wall: None,
};

/// The program to run, and its surroundings.
pub struct Exec {
    pub seed: Seed,
    pub argv: Vec<String>,
    /// Shown to the program, read-only, as its working directory.
    pub directory: PathBuf,
    pub env: BTreeMap<String, String>,
    pub trace: Option<File>,
    /// See [`Spec::plain`].
    pub plain: bool,
    /// Whether its output is collected, and not passed on as it comes.
    pub capture: bool,
}

/// The result of running a program.
pub struct Executed {
    pub status: ExitStatus,
    pub trace_hash: Digest,
    pub virtual_time: VirtualTime,
    pub stops: u64,
    pub shortcuts: u64,
    pub captured: BTreeMap<Stream, Vec<u8>>,
}

/// Like [`Sim::start`], this returns in a sandboxed child of the calling process.
pub fn exec(
    Exec { seed, mut argv, directory, mut env, trace, plain, capture }: Exec,
) -> Result<Executed, Abort> {
    let (mut mounts, mut links) = exposure::system_software();
    for Mount { source, .. } in &mounts {
        exposure::check_place(source)
            .map_err(|why| Abort::CannotStart(format!("{} {why}", source.display())))?;
    }
    exposure::check_for_secrets(&directory).map_err(|why| {
        let dir = directory.display();
        Abort::CannotStart(format!("the current directory, {dir}, {why}; run this from another"))
    })?;
    mounts.push(Mount { source: directory.clone(), target: WORKING_DIR.into() });
    // Paths that the user wrote out in full lead there too, where guests have nothing else.
    let overlaps = |dir: &Path| directory.starts_with(dir) || dir.starts_with(&directory);
    if directory != Path::new("/tmp")
        && !mounts.iter().any(|mount| overlaps(&mount.target))
        && !OWN_DIRS.iter().any(|dir| overlaps(dir.as_ref()))
    {
        links.push((directory.clone(), WORKING_DIR.into()));
    }
    // A program from anywhere else is shown on its own.
    if let Some(program) = argv.first_mut().filter(|program| program.contains('/'))
        && let Ok(source) = Path::new(program).canonicalize()
        && source.is_file()
        && !mounts.iter().any(|mount| source.starts_with(&mount.source))
        && let Some(name) = Path::new(program).file_name()
    {
        let target = Path::new("/app").join(name);
        *program = target.to_string_lossy().into();
        mounts.push(Mount { source, target });
    }
    env.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin".into());
    let hosts = vec![HostSpec::new("n1".into(), Ipv4Addr::new(10, 0, 0, 1))];
    let directory = Some(WORKING_DIR.into());

    let mut sim = Sim::start(Spec {
        seed,
        hosts,
        mounts,
        links,
        tools: Vec::new(),
        limits: LIMITS,
        core: None,
        trace,
        plain,
        busy_loops: Vec::new(),
    })?;
    sim.spawn(HostId(0), &Command { argv, env, directory, stdin: true, hides_start: false })?;
    let mut captured: BTreeMap<Stream, Vec<u8>> = BTreeMap::new();
    loop {
        match sim.run_until(VirtualTime::NEVER)? {
            Event::Output { stream, bytes, .. } if capture => {
                let kept = captured.entry(stream).or_default();
                kept.extend(bytes);
                if kept.len() > MOST_CAPTURED {
                    return Err(Abort::Blast("more than 64 MiB of output to collect".into()));
                }
            }
            Event::Output { stream, bytes, .. } => {
                let passed = match stream {
                    Stream::Out => {
                        io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())
                    }
                    Stream::Err | Stream::Reports { .. } => io::stderr().write_all(&bytes),
                };
                if passed.is_err() {
                    return Ok(finish(&sim, ExitStatus::Signal(SIGPIPE), captured));
                }
            }
            Event::Exited { status, .. } => return Ok(finish(&sim, status, captured)),
            _ => {}
        }
    }
}

/// One fixed place, so that a run does not depend on where the user's directory is.
const WORKING_DIR: &str = "/cwd";
const MOST_CAPTURED: usize = 64 << 20;
const SIGPIPE: u8 = 13;

fn finish(sim: &Sim, status: ExitStatus, captured: BTreeMap<Stream, Vec<u8>>) -> Executed {
    let (trace_hash, virtual_time, stops) = (sim.trace_hash(), sim.now(), sim.stops());
    Executed { status, trace_hash, virtual_time, stops, shortcuts: sim.shortcuts(), captured }
}

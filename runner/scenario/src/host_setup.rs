//! The setup of a scenario's hosts: their addresses, what they see of the machine, and their
//! commands.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use faultgate_config::template::{self, Launch};
use faultgate_corpus::NodeId;
use faultgate_corpus::campaign::{Campaign, CommandLine, Release, Service, Workload};
use faultgate_corpus::scenario::Scenario;
use faultgate_image::Image;
use faultgate_sim::{Abort, Command, HostId, HostSpec, Limits, Mount, Spec};
use faultgate_workload::{Assignment, Phase};
use regex::Regex;
use serde_json::{Value, json};

use crate::container_setup::{ContainerSetup, Healthcheck};
use crate::job::{Job, Until};

/// The host of the status poller, and of every workload phase but `run`.
pub const OBSERVER: &str = "observer";
/// Where guests see the previous release's image.
const PREVIOUS: &str = "/previous";
/// Where they see its root, and the parts of a root that an upgrade of its packages replaces.
const PREVIOUS_ROOT: &str = "/previous-root";
const UPGRADED: [&str; 2] = ["usr", "opt"];
/// `/app` at the start of a path.
static APP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[^\w./-])/app\b").expect("it is a valid pattern"));
/// Stops allowed for each second of the workload, and at least for twenty.
const STOPS_PER_SECOND: u64 = 250_000;

pub fn client_name(client: u32) -> String {
    format!("c{}", client + 1)
}

/// The host setup answers questions about one scenario's hosts. They are numbered: first the nodes,
/// then the observer, which runs helper programs, then one host for each client, and last one for each
/// job of a compose file.
#[derive(Clone, Copy)]
pub struct HostSetup<'a> {
    pub campaign: &'a Campaign,
    pub scenario: &'a Scenario,
    pub image: &'a Image,
}

impl<'a> HostSetup<'a> {
    pub fn workload(self) -> &'a Workload {
        self.campaign.workload_of(self.scenario)
    }

    pub fn observer(self) -> HostId {
        HostId(self.campaign.system.nodes.into())
    }

    pub fn client(self, client: u32) -> HostId {
        HostId(self.observer().0 + 1 + client as usize)
    }

    /// The node that a client asks first.
    pub fn home(self, client: u32) -> NodeId {
        NodeId((client % u32::from(self.campaign.entry_nodes())) as u8)
    }

    /// The services of a compose file that run once, and so are no nodes.
    pub fn jobs(self) -> impl Iterator<Item = (&'a String, &'a Service)> {
        self.campaign.services().filter(|(_, service)| service.nodes.is_empty())
    }

    pub fn job(self, index: usize) -> HostId {
        HostId(self.client(self.workload().clients).0 + index)
    }

    /// The service of a compose file that runs on a host, if one does.
    fn service(self, host: HostId) -> Option<(&'a String, &'a Service)> {
        match host.0.checked_sub(self.job(0).0) {
            Some(index) => self.jobs().nth(index),
            None => self.campaign.service_of(NodeId(host.0 as u8)),
        }
    }

    /// A node's name in a message, such as `n3` or `n3 (db)`.
    pub fn label(self, node: NodeId) -> String {
        let service = self.campaign.service_of(node);
        service.map_or(node.to_string(), |(name, _)| format!("{node} ({name})"))
    }

    /// Asks something of a host's container. Gives `None` if the host has none.
    fn container<T>(
        self,
        host: HostId,
        release: Release,
        ask: impl FnOnce(ContainerSetup) -> Result<T, String>,
    ) -> Result<Option<T>, Abort> {
        let Some((name, service)) = self.service(host) else { return Ok(None) };
        let cannot = |why: String| Abort::CannotStart(format!("the service `{name}` {why}"));
        let config = self.campaign.config_of(release, &self.scenario.config);
        let setup = ContainerSetup {
            image: self.image.containers.get(name).ok_or_else(|| cannot("has no image".into()))?,
            service: template::service(&config, service).map_err(bad)?,
            hostname: service.hostname.clone().unwrap_or_else(|| self.host_name(host)),
        };
        ask(setup).map(Some).map_err(cannot)
    }

    pub fn container_command(self, host: HostId, release: Release) -> Result<Command, Abort> {
        Ok(self.container(host, release, |it| it.command())?.unwrap_or_default())
    }

    pub fn healthcheck(self, host: HostId, release: Release) -> Result<Option<Healthcheck>, Abort> {
        Ok(self.container(host, release, |it| it.healthcheck())?.flatten())
    }

    /// Gives a host its container, and the names by which other containers know it.
    fn add_container(self, host: HostId, spec: &mut HostSpec) -> Result<(), Abort> {
        let Some((compose, (name, service))) =
            self.campaign.compose.as_ref().zip(self.service(host))
        else {
            return Ok(());
        };
        let replica = service.nodes.iter().position(|node| node.index() == host.0).unwrap_or(0) + 1;
        let own = [name.clone(), format!("{}-{name}-{replica}", compose.project.name)];
        spec.aliases = own.into_iter().chain(service.aliases.iter().cloned()).collect();
        spec.container = self.container(host, Release::Current, |it| it.container(compose))?;
        Ok(())
    }

    pub fn host_name(self, host: HostId) -> String {
        if let Some((name, _)) = self.service(host).filter(|_| host >= self.job(0)) {
            return format!("job-{name}");
        }
        match host.0.checked_sub(self.observer().0) {
            None => NodeId(host.0 as u8).to_string(),
            Some(0) => OBSERVER.into(),
            Some(after) => client_name(after as u32 - 1),
        }
    }

    pub fn spec(self, job: &Job, trace: Option<File>) -> Result<Spec, Abort> {
        let host = |index: usize| {
            let address = match index.checked_sub(self.observer().0) {
                None => template::address(NodeId(index as u8)),
                Some(after) => {
                    Ipv4Addr::from_bits(Ipv4Addr::new(10, 1, 0, 1).to_bits() + after as u32)
                }
            };
            let mut spec = HostSpec::new(self.host_name(HostId(index)), address);
            self.add_container(HostId(index), &mut spec).map(|()| spec)
        };
        let (mut mounts, links) = job.image.view(self.campaign);
        mounts.extend(
            job.previous
                .iter()
                .map(|image| Mount { source: image.dir.clone(), target: PREVIOUS.into() }),
        );
        let old_root = job.previous.iter().flat_map(|image| &image.root);
        mounts.extend(
            old_root.map(|root| Mount { source: root.dir.clone(), target: PREVIOUS_ROOT.into() }),
        );
        let (blast, workload) = (&self.campaign.blast, self.workload());
        let usual_stops = STOPS_PER_SECOND * (workload.duration.as_millis() / 1_000).max(20);
        Ok(Spec {
            seed: self.scenario.seed,
            hosts: (0..self.job(self.jobs().count()).0).map(host).collect::<Result<_, _>>()?,
            mounts,
            links,
            tools: job.until.iter().flat_map(Until::tools).collect(),
            limits: Limits {
                stops: blast.stops.unwrap_or(usual_stops),
                processes: blast.processes,
                disk: blast.disk,
                memory: blast.memory,
                wall: Some(Duration::from_nanos(blast.wall_per_scenario.0)),
            },
            core: Some(job.core),
            trace,
            plain: job.plain,
            busy_loops: job.busy_loops.clone(),
        })
    }

    /// A node's command, and its files for `/config`.
    pub fn node(
        self,
        node: NodeId,
        release: Release,
        flags: template::StartFlags,
    ) -> Result<(Command, BTreeMap<String, String>), Abort> {
        if self.campaign.compose.is_some() {
            return Ok((self.container_command(HostId(node.index()), release)?, BTreeMap::new()));
        }
        let config = self.campaign.config_of(release, &self.scenario.config);
        let Launch { argv, env, mut files } =
            template::node(self.campaign, &config, node, flags).map_err(bad)?;
        let mut command = self.command(argv, env);
        if self.is_outdated(release) && !self.campaign.system.root {
            for text in
                command.argv.iter_mut().chain(command.env.values_mut()).chain(files.values_mut())
            {
                *text = APP.replace_all(text, format!("${{1}}{PREVIOUS}")).into();
            }
        }
        Ok((command, files))
    }

    /// The mounts that put the previous release's software where programs find it by paths of their
    /// own: anywhere in a root file system, and otherwise only the loader.
    pub fn previous_mounts(self, previous: Option<&Image>, release: Release) -> Vec<Mount> {
        if !self.is_outdated(release) {
            return Vec::new();
        }
        let Some(root) = &self.image.root else {
            let loader =
                previous.and_then(Image::loader).filter(|it| Some(*it) != self.image.loader());
            let (source, target) = (Path::new(PREVIOUS).join("lib"), "/app/lib".into());
            return Vec::from_iter(loader.map(|_| Mount { source, target }));
        };
        let old = previous.and_then(|image| image.root.as_ref()).filter(|old| old.dir != root.dir);
        // The binaries need their places in it.
        let can_replace = |dir: &&str| {
            let top = Path::new("/").join(dir);
            let mut places = root.binaries.values().filter(|place| place.starts_with(&top));
            old.is_some_and(|old| {
                old.has(&top) && places.all(|place| old.binaries.values().any(|it| it == place))
            }) && root.has(&top)
        };
        let directories = UPGRADED.into_iter().filter(can_replace).map(|dir| Mount {
            source: Path::new(PREVIOUS_ROOT).join(dir),
            target: Path::new("/").join(dir),
        });
        let binaries = root.binaries.iter();
        let binaries = binaries.map(|(name, place)| Mount {
            source: Path::new(PREVIOUS).join(name),
            target: place.clone(),
        });
        directories.chain(binaries).collect()
    }

    pub fn is_outdated(self, release: Release) -> bool {
        release == Release::Previous && !self.campaign.faults.previous_binaries.is_empty()
    }

    /// The workload, the status poller or the rejoin command, with its assignment.
    pub fn helper(
        self,
        line: &CommandLine,
        phase: Phase,
        client: u32,
        node: NodeId,
    ) -> Result<Command, Abort> {
        let (workload, config) = (self.workload(), &self.scenario.config);
        let is_probe = self.campaign.observe.probe.as_ref() == Some(line);
        // An operator's command may concern any node.
        let is_client = *line == workload.command || is_probe;
        let known =
            if is_client { self.campaign.entry_nodes() } else { self.campaign.system.nodes };
        // Other helpers may run during the boot, which must not depend on a later seed.
        let in_workload = *line == workload.command && !is_probe && phase != Phase::Ready;
        let seed = if in_workload { self.scenario.workload_seed() } else { self.scenario.seed };
        let assignment = Assignment {
            phase,
            client,
            clients: workload.clients,
            node,
            nodes: (0..known).map(|node| NodeId(node).to_string()).collect(),
            seed: seed.derive("client", client.into()),
            operations: workload.share(client),
            duration: workload.duration,
            config: config.clone(),
        };
        let argv = template::command(self.campaign, config, line, node).map_err(bad)?;
        Ok(self.command(argv, assignment.to_env()))
    }

    fn command(
        self,
        argv: Vec<String>,
        env: impl IntoIterator<Item = (String, String)>,
    ) -> Command {
        let hides_start = faultgate_image::is_own_command(&argv);
        let (argv, base) = faultgate_image::launch(&self.campaign.system, argv);
        let base = base.iter().copied().chain(crate::reports::ENV);
        let base = base.map(|(name, value)| (name.to_owned(), value.to_owned()));
        Command { argv, env: base.chain(env).collect(), hides_start, ..Command::default() }
    }
}

/// For people to read: what guests see, and what each host is first started with.
pub fn layout(job: &Job) -> Result<Value, Abort> {
    let setup = HostSetup { campaign: &job.campaign, scenario: &job.scenario, image: &job.image };
    let Spec { hosts, mounts, links, .. } = setup.spec(job, None)?;
    let describe = |(index, HostSpec { name, address, .. }): (usize, _)| {
        let helper = |phase, client| {
            let command =
                setup.helper(&setup.workload().command, phase, client, setup.home(client));
            command.map(|command| (command, BTreeMap::new()))
        };
        let (Command { argv, env, .. }, files) = match index.checked_sub(setup.observer().0) {
            None => {
                setup.node(NodeId(index as u8), job.scenario.first_release(), Default::default())?
            }
            Some(_) if index >= setup.job(0).0 => {
                (setup.container_command(HostId(index), Release::Current)?, BTreeMap::new())
            }
            Some(0) => helper(Phase::Ready, 0)?,
            Some(after) => helper(Phase::Run, after as u32 - 1)?,
        };
        Ok(json!({ "name": name, "address": address, "argv": argv, "env": env, "config": files }))
    };
    let hosts = hosts.into_iter().enumerate().map(describe);
    let mounts: Vec<_> = mounts.into_iter().map(|it| [it.target, it.source]).collect();
    Ok(
        json!({ "hosts": hosts.collect::<Result<Value, Abort>>()?, "mounts": mounts, "links": links }),
    )
}

fn bad(error: template::TemplateError) -> Abort {
    Abort::CannotStart(error.to_string())
}

//! What a person needs to look into a host: more software, a core file, and a dump of its threads.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::model::id::Pid;
use crate::model::signal::SigInfo;
use crate::model::watchdog::Watchdog;
use crate::os::files::resolve_in;
use crate::os::{core_file, sandbox};
use crate::rootfs::{self, TEMPLATE, under};
use crate::sim::Sim;
use crate::spec::{Abort, HostId};

impl Sim {
    /// Whether the host's guests see a file at this path.
    pub fn has_file(&self, host: HostId, path: &Path) -> bool {
        resolve_in(&self.hosts[host.0].root_handle, path).is_ok_and(|found| found.is_file())
    }

    /// Shows the host's guests those of [`Spec::tools`](crate::Spec::tools) that have these targets.
    pub fn show_tools(&mut self, host: HostId, targets: &[PathBuf]) -> Result<(), Abort> {
        let host = &self.hosts[host.0];
        // A root that is made from the template is read-only, and the template is not.
        let writable = if host.container.is_some() { &host.root } else { Path::new(TEMPLATE) };
        for target in targets {
            let (source, place) = (rootfs::tool(target), under(&host.root, target));
            // A link would lead to a place in our own root.
            if place.is_symlink() {
                continue;
            } else if !place.exists() {
                rootfs::make_mount_point(&source, &under(writable, target))?;
            }
            sandbox::bind(&source, &place)?;
        }
        Ok(())
    }

    /// Undoes [`Sim::show_tools`], as far as a crash of the host has not.
    pub fn hide_tools(&mut self, host: HostId, targets: &[PathBuf]) {
        let places = targets.iter().rev().map(|target| under(&self.hosts[host.0].root, target));
        places.filter(|it| !it.is_symlink()).for_each(|place| drop(sandbox::detach(&place)));
    }

    /// Lifts the bound on real time, for a run that waits for a person.
    pub fn wait_for_ever(&mut self) {
        (self.limits.wall, self.watchdog) = (None, Watchdog::new());
    }

    /// The host's first process that listens on a TCP port, or else its first one.
    fn main_process(&self, host: HostId) -> Option<Pid> {
        let all = self.processes.ids_where(|it| it.host == host && it.is_alive());
        self.servers(host).first().or(all.first()).copied()
    }

    /// Sends `SIGQUIT` to the host's server, at which a JVM and Go print their stacks.
    pub fn dump_threads(&mut self, host: HostId) -> Result<(), Abort> {
        let quit = SigInfo::plain(libc::SIGQUIT);
        self.main_process(host).map_or(Ok(()), |pid| self.send_signal(pid, None, quit))
    }

    /// Writes a core file of the host's server, and returns its program as the host sees it. The
    /// run has to be plain, since only then are all registers at hand.
    pub fn dump_core(&self, host: HostId, to: &File) -> Result<Option<PathBuf>, Abort> {
        let Some(pid) = self.main_process(host) else { return Ok(None) };
        let own = self.threads.iter().filter(|(_, thread)| thread.pid == pid);
        let threads = Vec::from_iter(own.map(|(tid, thread)| (tid, thread.tracee.regs)));
        core_file::write(pid, &threads, to)?;
        let program = fs::read_link(format!("/proc/{pid}/exe"))?;
        let inside = program.strip_prefix(&self.hosts[host.0].root).unwrap_or(&program);
        Ok(Some(under("/", inside)))
    }
}

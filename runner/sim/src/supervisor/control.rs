//! The caller's operations on hosts: faults that happen at an instant, such as a kill or a power
//! loss, and access to a host's files.

use std::collections::BTreeMap;
use std::fs;

use faultgate_corpus::inspection::UnsyncedChange;

use crate::disk::{Disk, LossKind};
use crate::model::host::Host;
use crate::model::process::Process;
use crate::model::signal::SigInfo;
use crate::os::sandbox;
use crate::rootfs;
use crate::sim::Sim;
use crate::spec::{Abort, Corruption, ExitStatus, GuestId, HostId, Mount};

impl Sim {
    /// Replaces what the host's guests see in `/config`.
    pub fn set_config(
        &mut self,
        host: HostId,
        files: &BTreeMap<String, String>,
    ) -> Result<(), Abort> {
        let dir = rootfs::config_of(&self.hosts[host.0].name);
        crate::disk::empty(&dir)?;
        Ok(files.iter().try_for_each(|(name, text)| fs::write(dir.join(name), text))?)
    }

    /// Shows the host's guests each `source` of theirs at its `target` too, in place of the last
    /// such files. Neither may lead through a link. Code is not watched while any is covered.
    pub fn cover(&mut self, host: HostId, files: Vec<Mount>) -> Result<(), Abort> {
        let Host { root, covered, .. } = &mut self.hosts[host.0];
        for Mount { target, .. } in covered.drain(..).rev() {
            sandbox::detach(&rootfs::under(&root, target))?;
        }
        for Mount { source, target } in &files {
            sandbox::bind(&rootfs::under(&root, source), &rootfs::under(&root, target))?;
        }
        *covered = files;
        Ok(())
    }

    /// The host's [`PROBES_FILE`](crate::PROBES_FILE), to read.
    pub fn probes(&self, host: HostId) -> std::io::Result<fs::File> {
        fs::File::open(rootfs::probes_of(&self.hosts[host.0].name))
    }

    /// Our path to the host's `/data`. Its links are not to be followed.
    pub fn data_dir(&self, host: HostId) -> &std::path::Path {
        self.hosts[host.0].disk.data_dir()
    }

    /// The latest calls that the host's guests were refused, each as a sentence. Most programs go on
    /// after a refusal, so these are only leads.
    pub fn refusals(&self, host: HostId) -> &[String] {
        &self.hosts[host.0].refusals
    }

    /// Whether any process of the guest is alive.
    pub fn has_processes(&self, guest: GuestId) -> bool {
        self.processes.iter().any(|(_, process)| process.guest == guest && process.is_alive())
    }

    /// Whether `run_until` stops at the host's I/O points.
    pub fn report_io(&mut self, host: HostId, report: bool) {
        self.hosts[host.0].reports_io = report;
    }

    fn kill_all(&mut self, doomed: impl Fn(&Process) -> bool) -> Result<(), Abort> {
        for pid in self.processes.ids_where(doomed) {
            if self.processes.get(pid).is_some_and(Process::is_alive) {
                self.end_process(pid, ExitStatus::Signal(libc::SIGKILL as u8))?;
            }
        }
        Ok(())
    }

    pub fn kill(&mut self, guest: GuestId) -> Result<(), Abort> {
        self.kill_all(|process| process.guest == guest)
    }

    /// Sends `SIGTERM`, or its container's stop signal, to the guest's first process.
    pub fn terminate(&mut self, guest: GuestId) -> Result<(), Abort> {
        let host = self.processes.get(guest.0).map(|process| &self.hosts[process.host.0]);
        let container = host.and_then(|host| host.container.as_ref());
        let signal = container.map_or(libc::SIGTERM, |it| it.spec.stop_signal);
        self.send_signal(guest.0, None, SigInfo::plain(signal))
    }

    /// A paused host's guests do not run, but its kernel still takes packets in.
    pub fn set_paused(&mut self, host: HostId, paused: bool) {
        self.hosts[host.0].paused = paused;
        self.refreeze();
    }

    /// Kills the host's guests without a word to their peers, and loses a seeded part of what
    /// they had not synced: sector by sector if `tear`, otherwise in a way that the seed picks. With
    /// `lists`, it returns what they had not synced.
    pub fn cut_power(
        &mut self,
        host: HostId,
        tear: bool,
        lists: bool,
    ) -> Result<Vec<UnsyncedChange>, Abort> {
        self.hosts[host.0].powered = false;
        self.kill_all(|process| process.host == host)?;
        self.drop_connections_of(host);
        self.remove_segments(host);
        self.ipc
            .ids_where(|object| object.host == host)
            .into_iter()
            .for_each(|id| drop(self.ipc.remove(id)));
        self.hosts[host.0].power_losses += 1;
        let damage = if tear { LossKind::Torn } else { LossKind::draw(&mut self.rng) };
        let disk = &mut self.hosts[host.0].disk;
        let list = || disk.has_unsynced_data(self.now).and_then(|_| disk.unsynced());
        let before = lists.then(list).transpose()?;
        let cut = disk.lose_power(self.now, damage, &mut self.rng)?;
        let changes = before.map(|it| it.into_changes(Some(cut))).unwrap_or_default();
        self.rebuild_container(host, |_| Ok(()))?;
        let disk = rootfs::disk_of(&self.hosts[host.0].name);
        rootfs::SCRATCH_DIRS.iter().try_for_each(|(dir, _)| crate::disk::empty(&disk.join(dir)))?;
        Ok(changes)
    }

    /// What a power loss now could take, apart from the latest writes through mappings.
    pub fn unsynced_changes(&self, host: HostId) -> Result<Vec<UnsyncedChange>, Abort> {
        Ok(self.hosts[host.0].disk.unsynced()?.into_changes(None))
    }

    /// Damages a file of a host that has no guests, and says how. `None` if it has no data.
    pub fn corrupt(&mut self, host: HostId, how: Corruption) -> Result<Option<String>, Abort> {
        Ok(self.hosts[host.0].disk.corrupt(self.now, how, &mut self.disk_rng)?)
    }

    /// Whether a power loss now could lose file contents.
    pub fn has_unsynced_data(&mut self, host: HostId) -> Result<bool, Abort> {
        Ok(self.hosts[host.0].disk.has_unsynced_data(self.now)?)
    }

    /// Makes all that the host has written durable.
    pub fn sync_disk(&mut self, host: HostId) -> Result<(), Abort> {
        Ok(self.hosts[host.0].disk.sync_all(self.now)?)
    }

    /// Empties the data directory of a host that has no guests.
    pub fn wipe(&mut self, host: HostId) -> Result<(), Abort> {
        self.rebuild_container(host, Disk::wipe)
    }

    /// Discards what goes with a container's processes: the contents of its `tmpfs` directories, and
    /// its shared memory. The host must have no guests.
    pub fn stop_container(&mut self, host: HostId) -> Result<(), Abort> {
        let Some(container) = &self.hosts[host.0].container else { return Ok(()) };
        container.empty_tmpfs()?;
        self.remove_segments(host);
        Ok(())
    }

    /// Calls `change`, and gives a container a new root. No volume is mounted meanwhile.
    fn rebuild_container(
        &mut self,
        host: HostId,
        change: impl FnOnce(&mut Disk) -> std::io::Result<()>,
    ) -> Result<(), Abort> {
        let Host { container, root, root_handle, disk, .. } = &mut self.hosts[host.0];
        let Some(container) = container else { return Ok(change(disk)?) };
        container.remove()?;
        change(disk)?;
        container.build()?;
        *root_handle = fs::File::open(root)?;
        Ok(())
    }
}

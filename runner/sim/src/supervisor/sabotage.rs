//! Sabotage of a host's servers, which are the processes that listen on a TCP port. The caller uses
//! it to show that its checks notice a server that has died.

use crate::model::id::Pid;
use crate::model::net::socket::SocketState;
use crate::sim::Sim;
use crate::spec::{Abort, ExitStatus, HostId};

impl Sim {
    pub(super) fn servers(&self, host: HostId) -> Vec<Pid> {
        let listens = |id| {
            self.socket(id)
                .is_some_and(|it| it.is_inet() && matches!(it.state, SocketState::Listening(_)))
        };
        self.processes.ids_where(|it| it.host == host && it.fds.values().copied().any(listens))
    }

    /// Whether some process of the host listens on a TCP port.
    pub fn is_listening(&self, host: HostId) -> bool {
        !self.servers(host).is_empty()
    }

    /// Ends each process of the host that listens on a TCP port, or else every process, as if it
    /// had exited with this status.
    pub fn end_servers(&mut self, host: HostId, status: ExitStatus) -> Result<(), Abort> {
        let mut doomed = self.servers(host);
        if doomed.is_empty() {
            doomed = self.processes.ids_where(|process| process.host == host);
        }
        for pid in doomed {
            if self.processes.get(pid).is_some_and(|process| process.is_alive()) {
                self.end_process(pid, status)?;
            }
        }
        Ok(())
    }
}

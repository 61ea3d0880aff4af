//! Arming and expiry of the timers that guests create.

use crate::clock::{ClockKind, Deadline};
use crate::model::id::{GuestTimerId, Pid};
use crate::model::object::{IN, ObjectKind};
use crate::model::signal::SigInfo;
use crate::model::timer::{GuestTimer, Spender, Timer, TimerEffect};
use crate::sim::Sim;
use crate::spec::{Abort, HostId};

impl Sim {
    pub(crate) fn new_guest_timer(
        &mut self,
        host: HostId,
        clock: i32,
        effect: TimerEffect,
    ) -> GuestTimerId {
        self.guest_timers.add(GuestTimer {
            host,
            clock,
            spender: None,
            deadline: None,
            interval: 0,
            effect,
            overrun: 0,
            key: None,
        })
    }

    pub(crate) fn drop_guest_timer(&mut self, id: GuestTimerId) {
        self.timers.cancel(self.guest_timers.remove(id).and_then(|timer| timer.key));
    }

    /// Call this after a change to the guest timer's deadline, or to its host's clock.
    pub(crate) fn arm_guest_timer(&mut self, id: GuestTimerId) {
        let timer = &self.guest_timers[id];
        let at = timer.deadline.and_then(|deadline| match deadline.kind {
            ClockKind::Cpu => {
                (self.timer_reading(timer, deadline.kind) >= deadline.at).then_some(self.now)
            }
            _ => Some(self.hosts[timer.host.0].clock.when(deadline)),
        });
        self.timers.cancel(timer.key);
        self.guest_timers[id].key = at.map(|at| self.timers.set(at, Timer::Tick(id)));
    }

    pub(crate) fn cpu_time(&self, spender: Spender) -> u64 {
        match spender {
            Spender::Process(pid) => self.processes.get(pid).map_or(0, |process| process.cpu),
            Spender::Thread(tid) => self.threads.get(tid).map_or(0, |thread| thread.cpu),
        }
    }

    /// What a clock of this kind reads now for a guest timer.
    pub(crate) fn timer_reading(&self, timer: &GuestTimer, kind: ClockKind) -> u64 {
        let clock = &self.hosts[timer.host.0].clock;
        match kind {
            ClockKind::Wall => clock.wall(self.now),
            ClockKind::Monotonic => clock.monotonic(self.now),
            ClockKind::Cpu => timer.spender.map_or(0, |spender| self.cpu_time(spender)),
        }
    }

    /// Call this when a process has been charged CPU time.
    pub(crate) fn check_cpu_timers(&mut self, pid: Pid) {
        let process = &self.processes[pid];
        let own: Vec<_> =
            process.interval_timers.iter().chain(&process.timers).flatten().copied().collect();
        for id in own {
            if self.guest_timers[id].spender.is_some() {
                self.arm_guest_timer(id);
            }
        }
    }

    /// Tells the timerfds that have asked for it that the host's wall clock has jumped.
    pub(super) fn note_clock_jump(&mut self, host: HostId) {
        for id in self.objects.ids_where(|object| object.host == host) {
            if let ObjectKind::Timer { jumped: Some(jumped), .. } = &mut self.objects[id].kind {
                *jumped = true;
                self.notify(id, IN);
            }
        }
    }

    pub(crate) fn expire_guest_timer(&mut self, id: GuestTimerId) -> Result<(), Abort> {
        // A guest timer that wakes nobody makes no stops, and would otherwise run for ever.
        self.timers.ticks += 1;
        if self.timers.ticks > self.limits.stops {
            let limit = self.limits.stops;
            return Err(Abort::Blast(format!(
                "more than {limit} timer expiries, which count as stops"
            )));
        }
        let timer = &self.guest_timers[id];
        let mut expirations = 1;
        let next = timer.deadline.filter(|_| timer.interval > 0).map(|deadline| {
            let reading = self.timer_reading(timer, deadline.kind);
            expirations += reading.saturating_sub(deadline.at) / timer.interval;
            let at = deadline.at.saturating_add(expirations.saturating_mul(timer.interval));
            Deadline { at, ..deadline }
        });
        let effect = timer.effect;
        self.guest_timers[id].deadline = next;
        self.arm_guest_timer(id);
        match effect {
            TimerEffect::Nothing => {}
            TimerEffect::Signal { pid, thread, info } => {
                let overrun = (expirations - 1).try_into().unwrap_or(i32::MAX);
                self.send_signal(pid, thread, SigInfo { overrun, ..info })?;
            }
            TimerEffect::Count(object) => {
                if let ObjectKind::Timer { expired, .. } = &mut self.objects[object].kind {
                    *expired += expirations;
                }
                self.notify(object, IN);
            }
        }
        Ok(())
    }
}

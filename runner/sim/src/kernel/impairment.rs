//! Impairments are faults that last until they are repaired. This module applies them to packets,
//! messages, threads, disk calls and clocks.
//!
//! An impairment has *touched* once it has really affected something, such as a cut link that has
//! dropped a packet. The caller gets an event then, so that it can tell which faults had no effect.

use faultgate_corpus::point::matches;
use faultgate_corpus::scenario::IoKind;

use crate::framer::{DeliveryGuarantee, Message, MessageEffects};
use crate::model::id::Tid;
use crate::os::memory::Errno;
use crate::sim::Sim;
use crate::spec::{Event, HostId, Impairment, ImpairmentId, MessageFault};

impl Sim {
    /// Impairments add up, and each is repaired on its own.
    pub fn impair(&mut self, impairment: Impairment) -> ImpairmentId {
        self.impairments.issued += 1;
        let id = ImpairmentId(self.impairments.issued);
        self.impairments.active.insert(id, (impairment.clone(), false));
        if let Impairment::IoError(host) = impairment {
            self.hosts[host.0].fails_late = self.disk_rng.chance(2, 3);
        }
        if self.runnable.contains(&self.current) {
            self.stall(self.current);
        }
        self.follow_clock_fault(&impairment);
        id
    }

    pub fn repair(&mut self, id: ImpairmentId) {
        if let Some((impairment, _)) = self.impairments.active.remove(&id) {
            self.follow_clock_fault(&impairment);
            if let Impairment::SlowThreads(host, _) | Impairment::Stall(host) = impairment {
                for tid in self.threads.ids_where(|thread| thread.host == host) {
                    self.threads[tid].lags_until = 0;
                }
                self.refreeze();
            }
        }
    }

    fn follow_clock_fault(&mut self, changed: &Impairment) {
        let (Impairment::ClockOffset { host, .. } | Impairment::ClockRate { host, .. }) = *changed
        else {
            return;
        };
        let (mut drift, mut offset) = (0, 0i64);
        for (impairment, _) in self.impairments.active.values() {
            match *impairment {
                Impairment::ClockOffset { host: on, millis } if on == host => {
                    offset = offset.saturating_add(millis.saturating_mul(1_000_000));
                }
                Impairment::ClockRate { host: on, percent } if on == host => {
                    drift += i64::from(percent);
                }
                _ => {}
            }
        }
        self.hosts[host.0].clock.adjust(self.now, drift, offset);
        for tid in self.threads.ids_where(|thread| thread.host == host) {
            self.set_wake_timer(tid);
        }
        if matches!(changed, Impairment::ClockOffset { .. }) {
            self.note_clock_jump(host);
        }
        for timer in self.guest_timers.ids_where(|timer| timer.host == host) {
            self.arm_guest_timer(timer);
        }
    }

    /// Adds up what `effect` says of each impairment. Those that it gives a value have touched.
    fn apply(
        &mut self,
        mut effect: impl FnMut(&Impairment, &mut faultgate_corpus::Rng) -> Option<u64>,
    ) -> Option<u64> {
        let mut sum = None;
        for (id, (impairment, touched)) in &mut self.impairments.active {
            if let Some(amount) = effect(impairment, &mut self.rng) {
                sum = Some(amount.saturating_add(sum.unwrap_or(0)));
                if !std::mem::replace(touched, true) {
                    self.events.push_back(Event::ImpairmentApplied(*id));
                }
            }
        }
        sum
    }

    /// Whether a packet that is about to arrive does not.
    pub(super) fn drops(&mut self, from: HostId, to: HostId) -> bool {
        let dropped = self.apply(|impairment, rng| match impairment {
            Impairment::Cut(links) => links.contains(&(from, to)).then_some(0),
            Impairment::Loss(links, percent) => {
                (links.contains(&(from, to)) && rng.chance((*percent).into(), 100)).then_some(0)
            }
            _ => None,
        });
        dropped.is_some() || !self.hosts[to.0].powered
    }

    pub(super) fn added_delay(&mut self, from: HostId, to: HostId) -> u64 {
        self.apply(|impairment, _| match impairment {
            Impairment::Delay(links, by) => links.contains(&(from, to)).then_some(by.0),
            _ => None,
        })
        .unwrap_or(0)
    }

    /// Changes the fate of a message that the host sends or receives, and says how long it waits.
    pub(super) fn tamper(
        &mut self,
        host: HostId,
        op: IoKind,
        message: &Message,
        effects: &mut MessageEffects,
    ) -> u64 {
        let mut delay = 0u64;
        for (id, (impairment, touched)) in &mut self.impairments.active {
            let Impairment::Messages(on, only, tamper) = impairment else { continue };
            let fits = *on == host
                && only.op.is_none_or(|only| only == op)
                && only.count != Some(0)
                && only.message.as_ref().is_none_or(|pattern| matches(pattern, &message.kind));
            if !fits || effects.copies == 0 || message.promise == DeliveryGuarantee::Reliable {
                continue;
            }
            match *tamper {
                MessageFault::Delay(by) => delay = delay.saturating_add(by.0),
                MessageFault::Drop => effects.copies = 0,
                MessageFault::Refuse(_) if !message.is_proxied => continue,
                MessageFault::Refuse(how) => (effects.copies, effects.refusal) = (0, Some(how)),
                MessageFault::Duplicate if message.promise == DeliveryGuarantee::AtMostOnce => {
                    continue;
                }
                MessageFault::Duplicate => effects.copies += 1,
                MessageFault::AddToTerm(by) => {
                    let term = effects.term.or(message.term);
                    match term.and_then(|term| term.checked_add_signed(by.into())) {
                        Some(term) => effects.term = Some(term),
                        None => continue,
                    }
                }
            }
            only.count = only.count.map(|left| left - 1);
            if !std::mem::replace(touched, true) {
                self.events.push_back(Event::ImpairmentApplied(*id));
            }
        }
        delay
    }

    pub(crate) fn added_sync_time(&mut self, host: HostId) -> u64 {
        self.apply(|impairment, _| match impairment {
            Impairment::SlowSync(on, by) => (*on == host).then_some(by.0),
            _ => None,
        })
        .unwrap_or(0)
    }

    pub(crate) fn disk_is_full(&self, host: HostId) -> bool {
        let mut active = self.impairments.active.values();
        active.any(|(impairment, _)| matches!(impairment, Impairment::DiskFull(on) if *on == host))
    }

    /// The error that a change to the host's data gets, if any. A `cached` one needs no device yet.
    pub(crate) fn disk_error(
        &mut self,
        host: HostId,
        needs_space: bool,
        cached: bool,
    ) -> Option<i32> {
        let (mut errno, spared) = (None, cached && self.hosts[host.0].fails_late);
        self.apply(|impairment, _| {
            errno = match *impairment {
                Impairment::IoError(on) if on == host && errno.is_none() && !spared => {
                    Some(libc::EIO)
                }
                Impairment::DiskFull(on) if on == host && errno.is_none() && needs_space => {
                    Some(libc::ENOSPC)
                }
                _ => return None,
            };
            Some(0)
        })?;
        self.events.push_back(Event::DiskError(host));
        errno
    }

    /// Fails a call that needs a new descriptor, if the host is at its file limit just now.
    /// The driver is then told the `event`.
    pub(crate) fn check_file_limit(
        &mut self,
        host: HostId,
        event: fn(HostId) -> Event,
    ) -> Result<(), Errno> {
        for (id, (impairment, touched)) in &mut self.impairments.active {
            let Impairment::FileLimit(on, percent) = *impairment else { continue };
            if on == host && (!*touched || self.rng.chance(percent.into(), 100)) {
                if !std::mem::replace(touched, true) {
                    self.events.push_back(Event::ImpairmentApplied(*id));
                }
                self.events.push_back(event(host));
                return Err(Errno(libc::ENFILE));
            }
        }
        Ok(())
    }

    pub(crate) fn has_file_limit(&self, host: HostId) -> bool {
        let mut active = self.impairments.active.values();
        active.any(
            |(impairment, _)| matches!(impairment, Impairment::FileLimit(on, _) if *on == host),
        )
    }

    /// `None` unless the host has slow threads.
    pub(crate) fn longest_lag(&self, host: HostId) -> Option<u64> {
        let lags = self.impairments.active.values().filter_map(|(it, _)| match *it {
            Impairment::SlowThreads(on, by) if on == host => Some(by.0),
            _ => None,
        });
        lags.max()
    }

    /// Call this on a runnable thread. Returns whether a stall that had no thread has taken it.
    pub(super) fn stall(&mut self, tid: Tid) -> bool {
        let host = self.threads[tid].host;
        let waiting = self.impairments.active.iter_mut().find(|(_, (impairment, touched))| {
            !touched && matches!(*impairment, Impairment::Stall(on) if on == host)
        });
        let Some((id, (_, touched))) = waiting else { return false };
        *touched = true;
        self.events.push_back(Event::ImpairmentApplied(*id));
        self.threads[tid].lags_until = u64::MAX;
        self.refreeze();
        true
    }

    pub(super) fn thread_has_lagged(&mut self, host: HostId) {
        self.apply(|impairment, _| {
            matches!(*impairment, Impairment::SlowThreads(on, _) if on == host).then_some(0)
        });
    }

    pub(crate) fn file_was_opened(&mut self, host: HostId, path: &str) {
        self.apply(|impairment, _| match impairment {
            Impairment::Replaced(on, file) => (*on == host && file == path).then_some(0),
            _ => None,
        });
    }

    /// Whether the host's clock runs as ours does, and reading it would be no event.
    pub(crate) fn clock_is_uneventful(&self, host: HostId) -> bool {
        !self.impairments.active.values().any(|(impairment, touched)| match *impairment {
            Impairment::ClockRate { host: on, .. } => on == host,
            Impairment::ClockOffset { host: on, .. } => on == host && !touched,
            _ => false,
        })
    }

    pub(crate) fn clock_was_read(&mut self, host: HostId) {
        self.apply(|impairment, _| match *impairment {
            Impairment::ClockOffset { host: on, .. } | Impairment::ClockRate { host: on, .. } => {
                (on == host).then_some(0)
            }
            _ => None,
        });
    }
}

//! The watchdog enforces the bounds on real time and memory. It can end a run, but it never changes
//! a run that it lets finish.

use std::time::Duration;

use faultgate_corpus::{Rng, Seed};

use crate::model::id::{Pid, Tid};
use crate::model::watchdog::Watchdog;
use crate::os::maps::{Mapping, process_statistics, resident_memory};
use crate::os::time::{real_time, take_tick, tick_every};
use crate::sim::Sim;
use crate::spec::Abort;

/// CPU time that a thread may use between two stops, on a machine of ordinary speed.
const SPIN_LIMIT: Duration = Duration::from_secs(5);
/// A process that uses so many times as much CPU time within so many stops of the whole run keeps
/// virtual time from moving, as a busy loop does whose garbage collector makes a call now and then.
const CRAWL_LIMITS: u32 = 3;
const CRAWL_STOPS: u64 = 10_000;
const PERIOD: Duration = Watchdog::PERIOD;
/// A program that has spun once mostly does so again, and each spin lasts until it is noticed. So
/// for a while the watchdog looks this often.
const SHORT_PERIOD: Duration = Duration::from_millis(1);
const WATCHFUL_FOR: Duration = Duration::from_secs(5);
const TICKS_PER_SECOND: u64 = 100;

/// The CPU time of the thread or process with this directory in `/proc`.
fn cpu_time(dir: &str) -> std::io::Result<Duration> {
    let field = process_statistics(dir)?;
    Ok(Duration::from_millis((field[14] + field[15]) * 1000 / TICKS_PER_SECOND))
}

/// How many times slower than an ordinary one this machine computes, as under emulation. The same
/// computation must not pass for a busy loop on one machine alone.
fn slowness() -> std::io::Result<u32> {
    /// About three times what a current CPU takes for the work below.
    const ORDINARY: Duration = Duration::from_millis(60);
    let (start, mut rng) = (cpu_time("self")?, Rng::new(Seed(0)));
    // Like an interpreter, it has indirect calls, branches and loads.
    let compare = std::hint::black_box::<fn(&u64, &u64) -> _>(u64::cmp);
    let mut numbers = Vec::from_iter((0..500_000).map(|_| rng.next_u64()));
    numbers.sort_unstable_by(compare);
    std::hint::black_box(numbers);
    Ok((cpu_time("self")? - start).div_duration_f32(ORDINARY).max(1.0) as u32)
}

impl Sim {
    /// Checks the bounds if that is due, and returns whether it was.
    pub(super) fn check_bounds(&mut self) -> Result<bool, Abort> {
        let now = real_time();
        if self.watchdog.last_spin.is_some() && now - self.watchdog.checked < PERIOD {
            return Ok(false);
        }
        self.watchdog.checked = now;
        if self.watchdog.last_spin.take_if(|last| now - *last > WATCHFUL_FOR).is_some() {
            tick_every(PERIOD)?;
        }
        if let Some(wall) = self.limits.wall.filter(|&wall| now - self.watchdog.started > wall) {
            let why =
                format!("over the wall_per_scenario bound of {wall:?}; {}", self.name_busiest());
            return Err(Abort::Watchdog(why));
        }
        // Our own counts too: what guests write without syncing is kept here.
        let mut resident = resident_memory("self")?.total() + self.watchdog.unseen;
        for (pid, process) in self.processes.iter() {
            if process.is_alive() && process.memory == pid {
                resident += resident_memory(&pid.to_string())?.total();
            }
        }
        if resident > self.limits.memory.0 {
            return Err(Abort::Watchdog(format!(
                "over the memory bound of {}",
                self.limits.memory
            )));
        }
        Ok(true)
    }

    /// Says where to look for a livelock.
    pub(super) fn name_busiest(&self) -> String {
        match self.threads.iter().max_by_key(|(_, thread)| thread.cpu) {
            Some((tid, _)) => format!("a thread of {} made the most calls", self.describe(tid)),
            None => "no guest was running".into(),
        }
    }

    pub(super) fn expect_more_spins(&mut self) -> std::io::Result<()> {
        match self.watchdog.last_spin.replace(real_time()) {
            Some(_) => Ok(()),
            None => tick_every(SHORT_PERIOD),
        }
    }

    /// Checks the bounds, and that the running thread still makes calls. It has had `ticks` ticks
    /// since its last one. Returns whether to look if the thread spins.
    pub(super) fn check_running_thread(&mut self, tid: Tid, ticks: u32) -> Result<bool, Abort> {
        take_tick();
        if !self.check_bounds()? {
            // Looking is slow, so a thread that only computes is looked at less and less often.
            return Ok(ticks > 1 && ticks.is_power_of_two());
        }
        let pid = self.threads[tid].pid;
        // Some instructions and calls trap without ending the turn, which takes our own time.
        let used = cpu_time(&format!("{pid}/task/{tid}"))? + cpu_time("self")?;
        let stops = self.stops + self.page.count_taken() as u64;
        let before = self.watchdog.seen.filter(|(seen, _)| *seen == stops);
        let (_, before) = *self.watchdog.seen.insert(before.unwrap_or((stops, used)));
        let computed = used.saturating_sub(before);
        let crawled = self.time_since_progress(pid)? / CRAWL_LIMITS;
        if computed.max(crawled) > SPIN_LIMIT && self.watchdog.slowness.is_none() {
            self.watchdog.slowness = Some(slowness()?);
        }
        let limit = SPIN_LIMIT * self.watchdog.slowness.unwrap_or(1);
        if computed > limit {
            let why = format!(
                "{limit:?} of CPU time without a system call at which another thread could run. Put a sleep into the loop"
            );
            return Err(self.give_up_on(tid, &why)?);
        } else if crawled > limit {
            let why = format!(
                "{:?} of CPU time with hardly any system calls, so that virtual time stands still. \
                 Put a sleep into the loop, or leave out the fault that leads to it",
                limit * CRAWL_LIMITS
            );
            // No place in such a loop is reached at the same stop in every run, so it cannot be preempted.
            let tracee = &mut self.threads[tid].tracee;
            let address = tracee.halt().map(|_| tracee.regs.rip)?;
            return Err(Abort::Watchdog(self.spins_at(tid, address, &why)?));
        }
        Ok(used > before)
    }

    /// The CPU time that a process has used since the run last made [`CRAWL_STOPS`] stops.
    fn time_since_progress(&mut self, pid: Pid) -> std::io::Result<Duration> {
        let (round, starts) = &mut self.watchdog.progress;
        if std::mem::replace(round, self.stops / CRAWL_STOPS) != *round {
            starts.clear();
        }
        let used = cpu_time(&pid.to_string())?;
        Ok(used.saturating_sub(*starts.entry(pid).or_insert(used)))
    }

    pub(super) fn spins_at(&self, tid: Tid, address: u64, why: &str) -> std::io::Result<String> {
        let root = self.hosts[self.threads[tid].host.0].root.to_string_lossy();
        let mappings = Mapping::all(self.threads[tid].pid)?;
        let place = mappings.iter().find(|mapping| mapping.holds(address)).map(|mapping| {
            let offset = address - mapping.start + mapping.offset;
            format!(" ({}+{offset:#x})", mapping.path.trim_start_matches(&*root))
        });
        Ok(format!(
            "{} spins at {address:#x}{}: {why}",
            self.describe(tid),
            place.unwrap_or_default(),
        ))
    }
}

//! The top layer: the main loop, the turns of threads, and the methods with which a caller starts
//! guests and injects faults.

mod busy;
mod control;
mod debugging;
mod instruction;
mod run;
mod sabotage;
mod shortcut;
mod spawn;
mod spin;
mod stack;
mod start;
mod turn;
mod watchdog;

pub use stack::Stack;

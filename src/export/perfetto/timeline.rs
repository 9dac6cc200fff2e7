//! Turns calls, which come in the order of leaving, into entries and exits in the order they ran.
//!
//! Many calls share a timestamp, so only the order of the events tells a viewer how they nest.
//! Read backwards, the calls give the events backwards, with no more in memory than the open frames.

use std::io;

use rustc_hash::FxHashMap;

use super::spill::SpillStack;

/// A call of one recording. A time of 0 is unknown.
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub thread: u64,
    pub call_id: u64,
    pub name: u64,
    pub start_time: u64,
    pub end_time: u64,
    pub start_instruction: u64,
    pub instructions: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub thread: u64,
    pub timestamp: u64,
    /// The name and the instructions of the call that is entered; `None` for an exit.
    pub entry: Option<(u64, u64)>,
}

const EXIT: u64 = u64::MAX;

pub struct Timeline {
    calls: SpillStack<7>,
    /// The earliest time of each thread that has any.
    first_times: FxHashMap<u64, u64>,
}

impl Timeline {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            calls: SpillStack::new()?,
            first_times: FxHashMap::default(),
        })
    }

    pub fn add(&mut self, call: Call) -> io::Result<()> {
        for time in [call.start_time, call.end_time]
            .into_iter()
            .filter(|&time| time != 0)
        {
            let first = self.first_times.entry(call.thread).or_insert(time);
            *first = time.min(*first);
        }
        let Call {
            thread,
            call_id,
            name,
            start_time,
            end_time,
            start_instruction,
            instructions,
        } = call;
        self.calls.push([
            thread,
            call_id,
            name,
            start_time,
            end_time,
            start_instruction,
            instructions,
        ])
    }

    /// Timestamps are times if the recording has any, and otherwise each thread's instructions.
    pub fn events(mut self) -> io::Result<Events> {
        let timed = !self.first_times.is_empty();
        let entry = |call: Call| {
            let start = if timed {
                call.start_time
            } else {
                call.start_instruction
            };
            [call.thread, start, call.name, call.instructions]
        };
        let mut events = SpillStack::new()?;
        let mut frames = FxHashMap::<u64, Vec<Call>>::default();
        while let Some(words) = self.calls.pop()? {
            let [
                thread,
                call_id,
                name,
                start_time,
                end_time,
                start_instruction,
                instructions,
            ] = words;
            let open = frames.entry(thread).or_default();
            while let Some(later) = open.pop_if(|frame| frame.call_id > call_id) {
                events.push(entry(later))?;
            }
            open.push(Call {
                thread,
                call_id,
                name,
                start_time,
                end_time,
                start_instruction,
                instructions,
            });
            let end = if timed {
                end_time
            } else {
                start_instruction.saturating_add(instructions)
            };
            events.push([thread, end, EXIT, 0])?;
        }
        for call in frames.into_values().flat_map(|open| open.into_iter().rev()) {
            events.push(entry(call))?;
        }
        Ok(Events {
            events,
            origin: self.first_times.values().copied().min().unwrap_or(0),
            clocks: self.first_times,
        })
    }
}

pub struct Events {
    events: SpillStack<4>,
    /// Where a thread without times goes.
    origin: u64,
    clocks: FxHashMap<u64, u64>,
}

impl Events {
    pub fn next(&mut self) -> io::Result<Option<Event>> {
        Ok(self
            .events
            .pop()?
            .map(|[thread, timestamp, name, instructions]| {
                // A viewer sorts by time, so an unknown or earlier one would break the nesting.
                let clock = self.clocks.entry(thread).or_insert(self.origin);
                *clock = timestamp.max(*clock);
                Event {
                    thread,
                    timestamp: *clock,
                    entry: (name != EXIT).then_some((name, instructions)),
                }
            }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each call is its ID and its two times.
    fn events(calls: &[(u64, u64, u64)]) -> io::Result<String> {
        let mut timeline = Timeline::new()?;
        for &(call_id, start_time, end_time) in calls {
            timeline.add(Call {
                call_id,
                name: call_id,
                start_time,
                end_time,
                ..Call::default()
            })?;
        }
        let (mut events, mut text) = (timeline.events()?, String::new());
        while let Some(Event {
            timestamp, entry, ..
        }) = events.next()?
        {
            text += &match entry {
                Some((name, _)) => format!("{name}@{timestamp}("),
                None => format!(")@{timestamp} "),
            };
        }
        Ok(text)
    }

    #[test]
    fn calls_that_share_a_time_still_nest() -> io::Result<()> {
        let calls = [(2, 5, 5), (1, 5, 5), (3, 5, 7), (0, 5, 7), (4, 7, 9)];
        assert_eq!(events(&calls)?, "0@5(1@5(2@5()@5 )@5 3@5()@7 )@7 4@7()@9 ");
        Ok(())
    }

    #[test]
    fn an_unknown_or_earlier_time_takes_the_previous_one() -> io::Result<()> {
        let calls = [(1, 5, 8), (2, 6, 0), (0, 0, 9)];
        assert_eq!(events(&calls)?, "0@5(1@5()@8 2@8()@8 )@9 ");
        Ok(())
    }
}

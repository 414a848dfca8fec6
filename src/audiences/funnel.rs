//! Narrows everyone down, one step after another, in any order or in order of day. A count or a list
//! is a funnel of one step.

use jiff::Timestamp;

use super::days::{Calendar, InvalidQuery};
use super::event::{Event, EventDay};
use super::query::{Accumulator, Actors, Expression, Operator, Query, check_read_count};
use crate::bounds::ORDERED_STEPS_MAX;
use crate::calendar::Day;

/// Expressions are flattened into instructions, so that the work can pause wherever a bitmap has yet
/// to arrive.
#[derive(Clone, Copy)]
enum Instruction {
    /// Starts to apply an operator.
    Open(Operator),
    /// Takes the next bitmap as an operand.
    Read,
    /// Takes everyone as an operand.
    Everyone,
    /// Ends the innermost operator. Its result is an operand of the enclosing one, or else one step
    /// of the funnel.
    Close,
}

#[derive(Default)]
pub struct Funnel {
    program: Vec<Instruction>,
    reads: Vec<EventDay>,
    counts: Vec<u64>,
    chunk: ChunkProgress,
}

#[derive(Default)]
struct ChunkProgress {
    next_instruction: usize,
    next_step: usize,
    /// The operators that have been opened and not closed, outermost first.
    open: Vec<Accumulator>,
    everyone: Actors,
    remaining: Actors,
}

impl Funnel {
    /// `today` is the day that an event without days means.
    pub fn new(
        steps: &[Expression],
        calendar: &Calendar,
        today: Day,
        now: Timestamp,
    ) -> Result<Self, InvalidQuery> {
        let mut funnel = Self { counts: vec![0; steps.len()], ..Self::default() };
        let resolve_days = |from, to| calendar.range(from, to, today, now);
        for step in steps {
            funnel.compile(step, &resolve_days)?;
        }
        Ok(funnel)
    }

    /// For each step, how many are in it and in every step before, over all chunks so far.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// Those of the latest chunk who are in every step.
    pub fn remaining(&self) -> &Actors {
        &self.chunk.remaining
    }

    fn compile(
        &mut self,
        expression: &Expression,
        resolve_days: &impl Fn(Option<Day>, Option<Day>) -> Result<(Day, Day), InvalidQuery>,
    ) -> Result<(), InvalidQuery> {
        match expression {
            Expression::Marked { event, from, to } => {
                let (from, to) = resolve_days(*from, *to)?;
                self.program.push(Instruction::Open(Operator::Or));
                self.add_reads(event, from, to)?;
            }
            Expression::Not(excluded) => {
                self.program.push(Instruction::Open(Operator::Diff));
                self.program.push(Instruction::Everyone);
                self.compile(excluded, resolve_days)?;
            }
            Expression::Of(operator, operands) => {
                self.program.push(Instruction::Open(*operator));
                for operand in operands {
                    self.compile(operand, resolve_days)?;
                }
            }
        }
        self.program.push(Instruction::Close);
        Ok(())
    }

    fn add_reads(&mut self, event: &Event, from: Day, to: Day) -> Result<(), InvalidQuery> {
        for day in from.through(to) {
            self.program.push(Instruction::Read);
            self.reads.push(EventDay { event: event.clone(), day });
        }
        check_read_count(self.reads.len())
    }

    /// Gives a set to the innermost open operator. If none is open, the set is a finished step.
    fn add_operand(&mut self, actors: Actors) {
        let chunk = &mut self.chunk;
        if let Some(innermost) = chunk.open.last_mut() {
            innermost.add(actors);
            return;
        }
        chunk.remaining.intersect_with(&actors);
        self.counts[chunk.next_step] += chunk.remaining.count_ones(..) as u64;
        chunk.next_step += 1;
    }
}

impl Query for Funnel {
    fn reads(&self) -> &[EventDay] {
        &self.reads
    }

    fn begin(&mut self, everyone: Actors) {
        self.chunk =
            ChunkProgress { remaining: everyone.clone(), everyone, ..ChunkProgress::default() };
    }

    /// Runs until it needs another bitmap, or to the end.
    fn feed(&mut self, actors: Actors) {
        let mut arrived = Some(actors);
        while let Some(&instruction) = self.program.get(self.chunk.next_instruction) {
            match instruction {
                Instruction::Open(operator) => self.chunk.open.push(Accumulator::new(operator)),
                Instruction::Read => {
                    let Some(actors) = arrived.take() else { return };
                    self.add_operand(actors);
                }
                Instruction::Everyone => self.add_operand(self.chunk.everyone.clone()),
                Instruction::Close => {
                    let innermost = self.chunk.open.pop().expect("each `Close` has an `Open`");
                    self.add_operand(innermost.finish());
                }
            }
            self.chunk.next_instruction += 1;
        }
    }
}

/// An actor reaches a step on the first day on which they are marked for it and have reached the
/// step before. Marks have no time of day, so several steps can be reached on one day.
pub struct OrderedFunnel {
    /// In order of day, and within a day, of step.
    reads: Vec<EventDay>,
    /// The step of each read.
    steps: Vec<usize>,
    next_read: usize,
    /// For this chunk: everyone, and then those who have reached each step so far.
    reached: Vec<Actors>,
    counts: Vec<u64>,
}

impl OrderedFunnel {
    pub fn new(
        steps: &[Expression],
        calendar: &Calendar,
        now: Timestamp,
    ) -> Result<Self, InvalidQuery> {
        if steps.len() > ORDERED_STEPS_MAX {
            let cause = format!("an ordered funnel has at most {ORDERED_STEPS_MAX} steps");
            return Err(InvalidQuery::Invalid(cause));
        }
        let mut plan = Vec::new();
        for (step, expression) in steps.iter().enumerate() {
            let Expression::Marked { event, from, to } = expression else {
                return Err(InvalidQuery::Invalid(format!(
                    "`steps[{step}]` has an operator, and each step of an ordered funnel is a \
                     plain event"
                )));
            };
            let (from, to) = calendar.range(*from, *to, calendar.zone.day_of(now), now)?;
            plan.extend(from.through(to).map(|day| (EventDay { event: event.clone(), day }, step)));
            check_read_count(plan.len())?;
        }
        plan.sort_by_key(|(read, step)| (read.day, *step));

        let counts = vec![0; steps.len()];
        let (reads, steps) = plan.into_iter().unzip();
        Ok(Self { reads, steps, next_read: 0, reached: Vec::new(), counts })
    }

    /// For each step, how many have reached it, over all chunks so far.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }
}

impl Query for OrderedFunnel {
    fn reads(&self) -> &[EventDay] {
        &self.reads
    }

    fn begin(&mut self, everyone: Actors) {
        self.next_read = 0;
        self.reached = vec![everyone];
        self.reached.resize(1 + self.counts.len(), Actors::new());
    }

    fn feed(&mut self, mut newcomers: Actors) {
        let step = self.steps[self.next_read];
        newcomers.intersect_with(&self.reached[step]);
        let reached = &mut self.reached[step + 1];
        newcomers.difference_with(reached);
        reached.union_with(&newcomers);
        self.counts[step] += newcomers.count_ones(..) as u64;
        self.next_read += 1;
    }
}

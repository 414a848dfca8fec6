//! Compares the rates of loads whose writes leave work in a journal.

use std::thread::sleep;
use std::time::Duration;

use crate::median;
use crate::speed::loads::Load;
use crate::speed::wrk::{self, Figures};
use crate::support::{Redis, Service, until};

pub const ROUNDS: usize = 9;

pub struct Site {
    pub app: Service,
    pub servers: Vec<Redis>,
}

impl Site {
    /// The rate of the first load, and the ratio of each load to that, with its draining.
    pub fn compare<const N: usize>(&self, loads: &[Load; N]) -> (f64, [f64; N]) {
        self.wait_until_drained();
        let round = |round| {
            let mut rates = [0.; N];
            // The order rotates, so that no load always runs in the wake of the same one.
            for position in (round..round + N).map(|turn| turn % N) {
                rates[position] = self.rate_with_draining(&loads[position]);
            }
            rates
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let ratio = |position: usize| median(rounds.iter().map(|rates| rates[position] / rates[0]));
        (median(rounds.iter().map(|rates| rates[0])), std::array::from_fn(ratio))
    }

    pub fn load(&self, load: &Load) -> Figures {
        wrk::measure(load, &self.app.address, &self.app.process, &self.servers)
    }

    pub fn wait_until_drained(&self) {
        until("the journals are drained", || {
            sleep(Duration::from_millis(100));
            self.app.metric("tallybit_journal_oldest_entry_seconds", &[]) == Some(0.)
        });
    }

    /// The CPU time for the entries that the load leaves behind is charged to the load's requests.
    fn rate_with_draining(&self, load: &Load) -> f64 {
        let cpu_seconds =
            || wrk::cpu_seconds(&self.app.process) + wrk::redis_cpu_seconds(&self.servers);
        let Figures { rate, service, redis, .. } = self.load(load);
        let during = rate * wrk::SECONDS * (service + redis) / 1e6;
        let before = cpu_seconds();
        self.wait_until_drained();
        rate * during / (during + cpu_seconds() - before)
    }
}

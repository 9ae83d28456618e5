//! The faults that need nothing of the sink's server.

use rowferry_testkit::wait_until;

use super::trial::Trial;

pub fn kill(trial: Trial<'_>) {
    trial.at_points(3, &[], |_, _, mut running| {
        running.signal_if_running("KILL");
        running.finish()
    });
}

pub fn cut_connection(trial: Trial<'_>) {
    trial.starting_with(2).at_points(3, &[], |_, proxy, running| {
        proxy.cut();
        running.finish()
    });
}

pub fn silent_connection(trial: Trial<'_>) {
    let options = ["--retries=0", "--inactivity-timeout=3", "--connect-timeout=10"];
    trial.starting_with(1).at_points(2, &options, |_, _, running| running.finish());
}

pub fn second_run(trial: Trial<'_>) {
    trial.starting_with(3).at_points(5, &[], |trial, proxy, first| {
        let mut second = trial.direct_run().start();
        wait_until("the second run waits or is over", || second.has_logged("waiting") || second.has_ended());
        proxy.release();
        let (first, second) = (first.finish(), second.finish());
        let (winner, other) = if trial.sink.newer_run_wins() { (second, first) } else { (first, second) };
        if other.code != Some(0) {
            other.exited(1).naming(&[trial.sink.refusal()]);
        }
        winner.exited(0)
    });
}

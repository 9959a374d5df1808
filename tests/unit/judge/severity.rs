//! The levels and exit codes that no policy has a say in.

use super::drift::{drifted, same};
use crate::base::Exit;
use crate::judge::{FlagStatus, Health, Level, overall_exit};

#[test]
fn several_results_exit_as_the_worst_and_none_is_no_pass() {
    assert_eq!(overall_exit([Exit::Passed, Exit::Failed, Exit::Inconclusive]), Exit::Failed);
    assert_eq!(overall_exit([]), Exit::BadInput);
}

#[test]
fn only_a_broken_part_fails_doctor() {
    let exits = [Health::Works, Health::Absent, Health::Broken].map(Health::exit);
    assert_eq!(exits, [Exit::Passed, Exit::Passed, Exit::Failed]);
}

#[test]
fn a_changed_draw_is_an_error_only_if_the_noise_moved_the_frames() {
    let levels = [drifted(2, 0.1), drifted(1, 0.1), same()].map(|it| it.draw_level());
    assert_eq!(levels, [Level::Error, Level::Note, Level::Note]);
}

#[test]
fn setting_a_flag_back_is_a_warning_only_if_it_is_needed() {
    let levels = [FlagStatus::Needed, FlagStatus::Alternative].map(FlagStatus::set_back_level);
    assert_eq!(levels, [Level::Warning, Level::Note]);
}

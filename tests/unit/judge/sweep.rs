//! A sweep's metrics, limits and outcome.

use SweepOutcome::*;

use crate::base::Seed;
use crate::facts::{
    PLAIN, SourceObstacle, SourceSummary, SweepFacts, SweepFrames, SweepResults, TrialKey,
    TrialRecord,
};
use crate::judge::{
    Limit, LimitResult, Metric, Precision, Questions, Shortfall, SpreadChange, Steadiness,
    SweepOutcome, SweepRuling,
};
use crate::stats::Estimate;
use crate::trial::Reading;

/// Eight values with a mean of 0 and a standard deviation of 1.
const STEPS: [f64; 8] = [-1.5, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 1.5];

fn around(mean: f64, std: f64) -> [f64; 8] {
    STEPS.map(|step| mean + std * step)
}

/// The results of an invented sweep, whose trials have the one metric `m`.
struct Sweep {
    results: SweepResults,
    seeds: u64,
    variants: Vec<String>,
}

impl Sweep {
    fn of(values: &[f64]) -> Self {
        let results = SweepResults { trials: vec![], sources: vec![], obstacle: None, resumed: 0 };
        Self { results, seeds: values.len() as u64, variants: vec![] }.variant(PLAIN, values)
    }

    fn add(mut self, values: &[f64], place: impl Fn(&mut TrialKey, u32)) -> Self {
        for (number, &value) in values.iter().enumerate() {
            let mut key =
                TrialKey { variant: PLAIN.into(), seed: Seed(0), repeat: 0, source: None };
            place(&mut key, number as u32);
            let mut record = TrialRecord::new(key.clone(), number);
            record.metrics.values.insert("m".into(), Reading::of(&value.to_string()));
            self.results.trials.push((key, Some(record)));
        }
        self
    }

    fn variant(mut self, name: &str, values: &[f64]) -> Self {
        self.variants.push(name.into());
        self.add(values, |key, number| (key.variant, key.seed) = (name.into(), Seed(number.into())))
    }

    fn source(mut self, name: &str, values: &[f64]) -> Self {
        self.results.sources.push(SourceSummary { name: name.into(), draws: 1, sites: vec![] });
        self.add(values, |key, number| (key.source, key.repeat) = (Some(name.into()), number))
    }

    fn repeats(self, values: &[f64]) -> Self {
        self.add(values, |key, number| key.repeat = number + 1)
    }

    fn records(&mut self) -> impl Iterator<Item = &mut TrialRecord> {
        self.results.trials.iter_mut().flat_map(|it| &mut it.1)
    }

    fn facts(&self) -> SweepFacts {
        let seeds = (0..self.seeds).map(Seed).collect();
        SweepFacts::new(&self.results, seeds, self.variants.clone(), false)
    }

    fn rule(&self, limits: &[&str]) -> SweepRuling {
        let limits = Vec::from_iter(limits.iter().map(|it| it.parse().unwrap()));
        let questions = Questions { limits: &limits, precision: Precision::Percent(10.0) };
        SweepRuling::of(&self.facts(), &questions)
    }

    fn metric(&self) -> Metric {
        self.rule(&[]).metrics.remove(0)
    }
}

#[test]
fn a_metric_swings_or_is_steady_only_if_its_whole_interval_says_so() {
    for (values, steadiness, outcome) in [
        (&around(-10.0, 1.0)[..], Some(Steadiness::Swings), Swings),
        (&around(10.0, 0.5), None, Measured),
        (&around(10.0, 0.2), Some(Steadiness::Steady), Steady),
        (&[0.0; 5], Some(Steadiness::Steady), Steady),
        (&[1.0, 9.0, 1.0, 9.0], None, TooFewSeeds),
    ] {
        let ruling = Sweep::of(values).rule(&[]);
        assert_eq!((ruling.metrics[0].steadiness, ruling.outcome), (steadiness, outcome));
        assert_eq!(ruling.exit.code(), 0);
    }
}

#[test]
fn a_metric_has_its_textbook_figures() {
    let metric = Sweep::of(&around(-10.0, 1.0)).metric();
    assert_eq!((metric.mean, metric.std, metric.relative_std), (Some(-10.0), Some(1.0), Some(0.1)));
    let ends = [metric.lowest, metric.highest].map(|it| it.unwrap().seed.0);
    assert_eq!((metric.count, ends, metric.seeds_to_average), (8, [0, 7], Some(7)));
    let rounded = |ends: Option<[f64; 2]>| ends.unwrap().map(|it| (it * 100.0).round() / 100.0);
    assert_eq!(rounded(metric.mean_interval), [-10.84, -9.16]);
    assert_eq!(rounded(metric.std_interval), [0.66, 2.04]);
    assert_eq!(Sweep::of(&[3.0]).metric().mean, Some(3.0));
}

#[test]
fn metrics_are_ranked_by_their_relative_spread() {
    let all = [&around(0.0, 1.0)[..], &around(10.0, 1.0), &[0.0; 8], &[3.0]];
    assert_eq!(all.map(|it| Sweep::of(it).metric().swing()), [f64::INFINITY, 0.1, 0.0, -1.0]);
}

#[test]
fn a_metric_is_noisy_if_repeats_have_over_half_the_spread_of_seeds() {
    let is_noisy = |step: f64| {
        let sweep = Sweep::of(&around(1.5, 1.0)).repeats(&[-step, step]);
        sweep.metric().is_noisy()
    };
    assert_eq!([0.5, 0.6].map(is_noisy), [false, true]);
}

#[test]
fn a_spread_is_unexplained_only_if_every_source_surely_falls_short() {
    let plain = || Sweep::of(&around(10.0, 1.0));
    let with = |std| plain().source("data", &around(10.0, std));
    assert_eq!(with(0.5).metric().sources[0].share.unwrap().value, 0.25);
    assert!(with(0.1).metric().is_unexplained());
    for sweep in [plain(), with(0.5), with(0.1).source("few", &[10.0; 4])] {
        assert!(!sweep.metric().is_unexplained());
    }
}

#[test]
fn a_variant_changes_the_spread_only_surely_and_by_more_than_a_little() {
    use SpreadChange::*;
    let steps = Vec::from_iter((0..16).map(|step| f64::from(step) - 7.5));
    let scaled = |by: f64| Vec::from_iter(steps.iter().map(|step| step * by));
    let shuffled = |by: f64| Vec::from_iter((0..16).map(|at| steps[at * 7 % 16] * by));
    let mut collapsed = vec![0.0; 16];
    collapsed[3] = 100.0;
    for (row, (before, after, spread)) in [
        (scaled(1.0), scaled(0.9), Some(Narrows)),
        (scaled(1.0), scaled(0.97), None),
        (scaled(1.0), scaled(1.03), None),
        (scaled(1.0), scaled(1.1), Some(Widens)),
        (scaled(1.0), shuffled(0.65), None),
        (scaled(1.0), shuffled(1.55), None),
        (scaled(0.0), scaled(1.0), Some(Widens)),
        (collapsed, scaled(0.0), None),
    ]
    .into_iter()
    .enumerate()
    {
        let metric = Sweep::of(&before).variant("other", &after).metric();
        assert_eq!(metric.variants[0].spread, spread, "{row}");
    }
    let paired = |count| Sweep::of(&steps).variant("other", &steps[..count]).metric().variants;
    assert_eq!([4, 5].map(|count| paired(count)[0].mean_change.is_some()), [false, true]);
}

#[test]
fn a_limit_passes_only_with_a_number_from_every_seed() {
    use LimitResult::*;
    let (whole, mut holed) = (around(10.0, 1.0), around(10.0, 1.0));
    holed[3] = f64::NAN;
    for (values, limit, result, outcome, code) in [
        (&whole[..], "m=3", Within { spread: 1.0, is_sure: true }, Swings, 0),
        (&whole, "m=1", Within { spread: 1.0, is_sure: false }, Swings, 0),
        (&whole, "m=0.9", Over { spread: 1.0 }, OverLimit, 1),
        (&whole[..4], "m=3", TooFewValues(4), Incomplete, 4),
        (&holed, "m=3", TooFewValues(7), Incomplete, 4),
        (&whole, "other=3", NoSuchMetric, Incomplete, 2),
    ] {
        let ruling = Sweep::of(values).rule(&[limit]);
        assert_eq!((ruling.limits[0], ruling.outcome, ruling.exit.code()), (result, outcome, code));
    }
}

#[test]
fn whatever_is_missing_is_a_shortfall_and_the_worst_comes_first() {
    use Shortfall::*;
    let mut sweep = Sweep::of(&[1.0, f64::NAN, f64::NAN, f64::NAN, 2.0, 3.0, 4.0]);
    sweep.results.trials[6].1 = None;
    sweep.results.obstacle = Some(SourceObstacle::NoDraws);
    sweep.records().next().unwrap().error = Some("it crashed".into());
    let ruling = sweep.rule(&["m=9"]);
    let (limit, sources) = (Limit(0, LimitResult::TooFewValues(3)), SourceObstacle::NoDraws);
    let all = [FailedTrials(1), limit, MissingValues(3), UnfinishedTrials(1), NoSources(sources)];
    assert_eq!((&ruling.shortfalls[..], ruling.exit.code()), (&all[..], 3));

    let mut empty = Sweep::of(&[1.0, 2.0]);
    empty.records().for_each(|record| record.metrics.values.clear());
    let unmeasured = Limit(0, LimitResult::NothingMeasured);
    assert_eq!(empty.rule(&["m=9"]).shortfalls, [unmeasured, NoMetric]);
    empty.records().for_each(|record| record.error = Some("it crashed".into()));
    assert_eq!(empty.rule(&[]).shortfalls, [FailedTrials(2)]);
    empty.results.trials[1].1 = None;
    assert_eq!(empty.rule(&[]).shortfalls, [FailedTrials(1), UnfinishedTrials(1), NoMetric]);
}

#[test]
fn frames_are_only_measured_since_they_are_meant_to_differ_between_seeds() {
    for (is_of_frames, has_frames, outcome) in
        [(true, true, Measured), (true, false, Swings), (false, true, Swings)]
    {
        let (between_seeds, between_repeats) = (None, None);
        let frames =
            SweepFrames { distinct: 8, collisions: vec![], between_seeds, between_repeats };
        let frames = has_frames.then_some(frames);
        let facts = SweepFacts { is_of_frames, frames, ..Sweep::of(&around(10.0, 1.0)).facts() };
        let questions = Questions { limits: &[], precision: Precision::Units(1.0) };
        assert_eq!(SweepRuling::of(&facts, &questions).outcome, outcome);
    }
}

#[test]
fn limits_and_precisions_are_read_as_typed() {
    let limit = |text: &str| text.parse().ok().map(|it: Limit| (it.metric, it.most));
    assert_eq!(limit("a=b= 0"), Some(("a=b".into(), 0.0)));
    assert_eq!(["m", "=1", "m=-1", "m=inf"].map(limit), [None, None, None, None]);
    let precision =
        |text: &str| text.parse().ok().map(|it: Precision| (it.to_string(), it.around(-50.0)));
    assert_eq!(precision("4%"), Some(("4%".into(), 2.0)));
    assert_eq!(precision("0.5"), Some(("0.5".into(), 0.5)));
    assert_eq!(["0", "0%", "-1", "%"].map(precision), [None, None, None, None]);
}

#[test]
fn a_change_rests_on_few_seeds_if_its_interval_is_clear_and_it_is_not_claimed() {
    let rests = |low, high, spread| {
        let mut variant = Sweep::of(&STEPS).variant("other", &STEPS).metric().variants.remove(0);
        (variant.std_ratio, variant.spread) = (Some(Estimate { value: low, low, high }), spread);
        variant.rests_on_few_seeds()
    };
    assert!(rests(0.5, 0.9, None) && rests(1.1, 2.0, None));
    assert!(!rests(0.5, 0.95, None) && !rests(1.05, 2.0, None));
    assert!(!rests(0.5, 0.9, Some(SpreadChange::Narrows)));
}

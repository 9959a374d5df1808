use proptest::prelude::*;

use super::*;
use crate::damage;
use crate::trace::origin::Origins;

const EVENTS: &str = r#"{"event":"stream","id":"a","generator":1,"name":"g","state":"1"}
{"event":"chain","id":"c","role":"noise","sites":[]}
{"event":"draw","stream":"a","chain":"c","op":"normal_","values":300,"device":"cpu","state":"1","altered":false}
{"event":"draw","stream":"a","chain":"c","op":"normal_","values":1,"device":"cpu","state":"2","altered":false}
{"event":"end","seconds":0.5}"#;

#[test]
fn draws_from_one_place_fold_into_one_source() {
    let trace = Trace::read(EVENTS.as_bytes()).unwrap();
    assert!(trace.is_whole());
    let [source] = &trace.sources[..] else { panic!("{:?}", trace.sources) };
    assert_eq!((source.draws, source.values, source.fewest), (2, 301, 1));
}

#[test]
fn a_trace_cut_anywhere_is_not_whole() {
    for length in 0..EVENTS.len() {
        assert!(!Trace::read(&EVENTS.as_bytes()[..length]).unwrap().is_whole(), "{length}");
    }
}

#[test]
fn a_draw_from_an_unknown_stream_damages_the_trace() {
    let without_stream = EVENTS.split_once('\n').unwrap().1;
    assert!(!Trace::read(without_stream.as_bytes()).unwrap().is_whole());
}

const STORED: &[u8] = include_bytes!("../../fixtures/stored/events-1.jsonl");

/// All that a pass rests on.
fn counts(trace: &Trace) -> [usize; 5] {
    let Trace { streams, draws, gaps, unseen, reads, .. } = trace;
    [streams.len(), draws.len(), gaps.len(), unseen.len(), reads.len()]
}

proptest! {
    #![proptest_config(damage::seeded())]

    #[test]
    fn a_record_that_has_lost_an_event_is_not_whole(bytes in damage::losses(STORED.into())) {
        let (trace, whole) = (Trace::read(&*bytes).unwrap(), Trace::read(STORED).unwrap());
        prop_assert!(whole.is_whole());
        prop_assert!(!trace.is_whole() || counts(&trace) == counts(&whole));
    }

    #[test]
    fn whatever_is_read_can_be_compared(bytes in damage::any_of(STORED.into())) {
        let trace = Trace::read(&*bytes).unwrap();
        let origins = Origins::compare(&[&trace, &trace], &Trace::read(STORED).unwrap());
        for source in &trace.sources {
            prop_assert!(origins.get(trace.stream_of(source).id).is_some());
            prop_assert_eq!(trace.chain_of(source).id, source.key.chain);
        }
    }
}

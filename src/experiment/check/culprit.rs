//! Narrows the draws that move the frames down to single lines, by halving.

use std::collections::HashMap;

use super::inquiry::{Inquiry, Lead};
use super::perturb::Until;
use crate::experiment::Step;
use crate::frames::FrameSet;
use crate::trace::{Origin, Role, Source};
use crate::verdict::{Culprit, Facts, Test};

/// Each culprit costs renders, and a user who has this many to mend will run the probe again.
const MOST_CULPRITS: usize = 8;

/// The draws that one fix would mend together.
type Suspect<'e> = Vec<&'e Source>;

pub fn search<'e>(inquiry: &mut Inquiry<'e>, facts: &mut Facts<'e>) -> Step<()> {
    for mut lead in std::mem::take(&mut inquiry.leads) {
        if lead.origin == Origin::Unseeded {
            clear_bystanders(inquiry, &mut lead, facts)?;
        }
        let suspects = suspects(inquiry, &lead, facts);
        let already = facts.culprits.len();
        narrow(inquiry, &suspects, lead.origin, lead.frames, facts)?;
        if lead.origin == Origin::Unseeded {
            confirm(inquiry, &mut facts.culprits[already..])?;
        }
    }
    Ok(())
}

/// Hundreds of lines may initialise weights or run during imports. If the frames repeat with only
/// the noise pinned, none of those has to be searched.
fn clear_bystanders(inquiry: &Inquiry, lead: &mut Lead, facts: &mut Facts) -> Step<()> {
    let control = &inquiry.control;
    let noise: Vec<_> = lead.sources.iter().copied().filter(|it| it.role == Role::Noise).collect();
    let is_mixed = !noise.is_empty() && noise.len() < lead.sources.len();
    if is_mixed && control.pinned.unsteady.is_empty() {
        let draws =
            noise.iter().map(|source| (source.key.stream, Some(source.key.chain))).collect();
        if control.moved(control.render(|spec| spec.pins.draws = draws)?)?.is_empty() {
            let sources = noise.iter().map(|source| source.key).collect();
            facts.tests.push(Test { sources, frames: lead.frames.clone() });
            lead.sources = noise;
        }
    }
    Ok(())
}

/// One for each call chain that draws. After a seed is overwritten, the line that overwrites it is
/// to blame for all the draws that follow, so they are not told apart.
fn suspects<'e>(inquiry: &Inquiry<'e>, lead: &Lead<'e>, facts: &Facts) -> Vec<Suspect<'e>> {
    let trace = &inquiry.control.reference().trace;
    let replaced = facts.origins.replaced_seeds(trace);
    let mut suspects: Vec<Suspect> = Vec::new();
    let mut places = HashMap::new();
    for &source in &lead.sources {
        let seedless = facts.with_seed.is_empty() && replaced.contains_key(&source.key.stream);
        let reseeding = trace.stream_of(source).chain.filter(|_| seedless);
        let place = *places.entry(reseeding.unwrap_or(source.key.chain)).or_insert(suspects.len());
        if place == suspects.len() {
            suspects.push(Vec::new());
        }
        suspects[place].push(source);
    }
    suspects
}

/// `suspects` together are known to move `frames`.
fn narrow<'e>(
    inquiry: &Inquiry<'e>,
    suspects: &[Suspect<'e>],
    origin: Origin,
    frames: FrameSet,
    facts: &mut Facts<'e>,
) -> Step<()> {
    if suspects.len() > 1 {
        let (left, right) = suspects.split_at(suspects.len() / 2);
        let mut narrowed = false;
        for half in [left, right] {
            if narrowed && facts.culprits.len() >= MOST_CULPRITS {
                facts
                    .untested
                    .push(format!("{origin} draws beyond the first {MOST_CULPRITS} culprits"));
                break;
            }
            let until = Until::Moved(&frames);
            let moved = inquiry.control.perturb(&half.concat(), origin, until, facts)?.frames;
            if !moved.is_empty() {
                narrow(inquiry, half, origin, moved, facts)?;
                narrowed = true;
            }
        }
        if narrowed {
            return Ok(());
        }
    }
    // If neither half moves the frames by itself, the suspects do it together.
    let trace = &inquiry.control.reference().trace;
    facts.culprits.extend(suspects.iter().map(|sources| Culprit {
        trace,
        sources: sources.clone(),
        origin,
        frames: frames.clone(),
        alone: suspects.len() == 1,
        pinning_mends: None,
    }));
    Ok(())
}

/// Pins the culprits and nothing else. If that gives the reference's frames, the fix belongs there.
fn confirm(inquiry: &Inquiry, culprits: &mut [Culprit]) -> Step<()> {
    let control = &inquiry.control;
    let reference = control.reference();
    let sources = || culprits.iter().flat_map(|culprit| &culprit.sources);
    let pinned = |source: &&Source| reference.spec.pins.holds(source.key.stream);
    if !control.pinned.unsteady.is_empty() || !sources().all(pinned) {
        return Ok(());
    }
    let nothing_else = sources().count() == reference.trace.sources.iter().filter(pinned).count();
    let mends = nothing_else || {
        let draws = sources().map(|source| (source.key.stream, Some(source.key.chain))).collect();
        control.moved(control.render(|spec| spec.pins.draws = draws)?)?.is_empty()
    };
    let count = culprits.len();
    for culprit in culprits {
        culprit.pinning_mends = mends.then_some(count);
    }
    Ok(())
}

//! Turns a target and a trial's spec into the plan for its recorder.

use super::spec::{Ends, Level, Ops, Spec, Subject};
use crate::protocol::{
    Basis, Id, Intervention, Locate, MemoryFill, PROTOCOL, Pick, Plan, UnseededDraws, Values,
};
use crate::target::{Device, Renderer, Target};
use crate::trace::Origin;

/// The ops that `--locate` ignores. They give memory with no values in it, or none of their own.
const IGNORED_OPS: &str = "empty empty_like empty_permuted empty_strided new_empty \
    new_empty_strided resize_ resize_as_ set_ record_stream";

/// The ops that leave some of their further results unwritten on a GPU. Their backward passes take
/// those under the names below.
const SCRATCH_OPS: &str = "attention batch_norm rnn embedding_bag ctc_loss";
const SCRATCH_ARGUMENTS: &str = "bag_size log_alpha logsumexp maximum_indices offset2bag \
    philox_offset philox_seed reserve reserveSpace rng_state unused workspace";

/// The values of a level, as a recorder takes them. Pins get the even salts and all else the odd, so
/// that the two never coincide.
fn values_at(level: Level, from: Basis, skip: u64) -> Values {
    Values { from, salt: 2 * level.salt + 1, pick: level.pick, skip }
}

pub fn plan_for(target: &Target, spec: &Spec) -> Plan {
    let values = Values { from: Basis::Key, salt: 2 * spec.pins.salt, pick: Pick::Any, skip: 0 };
    let pins =
        spec.pins.draws.iter().map(|&(stream, chain)| Intervention { stream, chain, values });
    let perturbations = spec.held.iter().chain(&spec.perturbation).flat_map(|change| {
        // Two generators that are seeded alike may cancel out. Values taken from the state keep
        // them alike, as every real seed does. An unseeded state does not repeat, so it cannot.
        let is_unseeded = change.subject == Subject::Noise(Origin::Unseeded);
        let from = if is_unseeded { Basis::Key } else { Basis::State };
        change.sources.iter().map(move |source| {
            let skipped = spec.skip_first_draws.iter().find(|(key, _)| key == source);
            let values = values_at(change.level, from, skipped.map_or(0, |&(_, count)| count));
            Intervention { stream: source.stream, chain: Some(source.chain), values }
        })
    });
    let unseeded = spec.ends.map(|Ends { level, only_while_loading }| UnseededDraws {
        values: values_at(level, Basis::Key, 0),
        only_while_loading,
    });
    let memory = spec.ends.map(|Ends { level, only_while_loading }| MemoryFill {
        value: u8::from(level.salt % 2 == 1),
        zeroed: spec.zeroed_memory.iter().copied().collect(),
        only_while_loading,
    });
    let pinned_hash_seed = spec.pins.draws.contains(&(Id::HASH_SEED, None)).then_some(1);
    let model =
        if let Renderer::TorchScript(model) = &target.renderer { Some(model) } else { None };

    let entry = if let Renderer::Python(entry) = &target.renderer { Some(entry) } else { None };

    // The agent gets its arguments in its environment: one may be a token, and the plan is kept.
    let is_in_plan = |name: &String| entry.is_none() || target.call_argument.as_ref() == Some(name);

    let names = |list: &str| list.split(' ').map(str::to_owned).collect();
    Plan {
        protocol: PROTOCOL,
        model: model.cloned(),
        entry: entry.map(|it| [(it.loader.into(), it.value.clone())].into()),
        args: target.args.clone().into_iter().filter(|it| is_in_plan(&it.0)).collect(),
        batch: spec.batch.clone(),
        device: target.device.as_ref().map(Device::to_string),
        seeds: [&spec.after[..], &[spec.seed]].concat(),
        signed_seeds: spec.is_negative,
        unseeded,
        hash_seed: spec.hash_seed.or(pinned_hash_seed),
        memory,
        hidden_files: spec.hidden_files.clone(),
        watch: spec.watched,
        describe: spec.describes_itself(),
        keeps_noise: spec.keeps_noise,
        loans: None,
        self_test: matches!(target.renderer, Renderer::SelfTest),
        inject_seed: target.command().is_some_and(|line| line.inject_seed),
        reorder_threads: spec.repeat % 2 == 1,
        entropy_salt: String::new(),
        watch_parameters: spec.perturbation.iter().any(|it| it.subject == Subject::Parameters),
        watch_sets: spec.ops.is_none() && spec.hash_seed.is_some(),
        watch_state: !spec.after.is_empty()
            && (spec.rerun_node.is_none() || spec.needs_new_process),
        watch_changes: false,
        stays: false,
        attached: None,
        server: None,
        requests: 0,
        follows_lines: false,
        nodes: target.workflow().iter().flat_map(|workflow| workflow.graph.nodes()).collect(),
        fallback: (target.device.is_none() && !target.may_have_gpu())
            .then_some("no CUDA device found".into()),
        probe_pid: std::process::id(),
        interventions: pins.chain(perturbations).collect(),
        flags: spec.flags.iter().collect(),
        warn_only: spec.warn_only,
        flag_lines: spec.torch.map(|it| spec.flags.python(it, spec.warn_only)).unwrap_or_default(),
        noted_ops: Vec::new(),
        patched_sources: target.patched_sources.clone(),
        locate: spec.ops.clone().map(|ops| Locate {
            capture: if let Ops::Capture(suspect) = ops { Some(suspect) } else { None },
            ignored: names(IGNORED_OPS),
            scratch_ops: names(SCRATCH_OPS),
            scratch_arguments: names(SCRATCH_ARGUMENTS),
        }),
    }
}

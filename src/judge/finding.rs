//! One diagnosis: a code, a level, a source line, its proof and a fix.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::Code;
use super::remedy::{LineChange, Remedy, Repair};
use crate::frames::{Difference, FrameSet};
use crate::protocol::{Chain, Node, Op, Site};
use crate::trace::{Source, Trace};

/// The label of a line that draws for its caller.
pub const HELPERS_DRAW: &str = "the draw itself";
/// The label of another line that has the finding's cause.
pub const SAME_FIX: &str = "this draw needs the same fix";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub struct Finding<C = Code> {
    pub code: C,
    pub level: Level,
    pub message: String,
    /// The innermost line outside torch and the standard library.
    pub site: Option<Site>,
    /// What happens at the site.
    pub label: Option<String>,
    /// The lines that led to the site, innermost first.
    pub called_from: Vec<Site>,
    /// If the site is in a library, the user's own line that led there.
    pub user_site: Option<Site>,
    /// Other lines that play a part.
    pub related: Vec<Mark>,
    pub frames: FrameSet,
    pub proof: Option<String>,
    pub help: Option<String>,
    /// What `--locate` found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<Operation>,
    /// The node of a workflow that the site ran in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    /// Its place and its cause in a sentence, where the site and the label do not give that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headline: Option<String>,
    /// The edit that is likely to mend it. It has not been tested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub likely_edit: Vec<LineChange>,
    #[serde(skip)]
    pub repair: Repair,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    pub name: String,
    pub module: Option<String>,
    /// Autograd's node, if the op is of a backward pass.
    pub backward: Option<String>,
    /// Between its outputs in two renders.
    pub difference: Option<Difference>,
    pub cause: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    pub site: Site,
    pub label: String,
}

impl<C: Copy + PartialEq> Finding<C> {
    pub fn new(code: C, level: Level, message: impl Into<String>) -> Self {
        Self {
            code,
            level,
            message: message.into(),
            site: None,
            label: None,
            called_from: Vec::new(),
            user_site: None,
            related: Vec::new(),
            frames: FrameSet::default(),
            proof: None,
            help: None,
            op: None,
            node: None,
            headline: None,
            likely_edit: Vec::new(),
            repair: Repair::default(),
        }
    }

    /// The same finding with its code as text, to be shown beside diagnostics of other kinds.
    pub fn named(&self) -> Finding<&'static str>
    where
        C: Into<&'static str>,
    {
        let it = self.clone();
        Finding {
            code: it.code.into(),
            level: it.level,
            message: it.message,
            site: it.site,
            label: it.label,
            called_from: it.called_from,
            user_site: it.user_site,
            related: it.related,
            frames: it.frames,
            proof: it.proof,
            help: it.help,
            op: it.op,
            node: it.node,
            headline: it.headline,
            likely_edit: it.likely_edit,
            repair: it.repair,
        }
    }

    /// Places it at the first line of a chain, if that is known.
    pub fn at<'c>(self, chain: impl Into<Option<&'c Chain>>, label: impl Into<String>) -> Self {
        let Some(chain) = chain.into() else { return self };
        Self { node: chain.node.clone(), ..self }.at_sites(&chain.sites, label)
    }

    /// Places it at a draw, with the name of the generator.
    pub fn at_source(self, trace: &Trace, source: &Source) -> Self {
        self.at(trace.chain_of(source), format!("draws from {}", trace.stream_of(source).name))
    }

    /// Places it at the first of `sites`. The others are its callers.
    pub fn at_sites(mut self, sites: &[Site], label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        if let Some((site, callers)) = sites.split_first() {
            self.user_site = callers.iter().find(|it| site.library && !it.library).cloned();
            self.site = Some(site.clone());
            self.called_from = callers.to_vec();
        }
        self
    }

    /// Adds a related line, unless it is unknown or is shown already.
    pub fn see<'c>(self, chain: impl Into<Option<&'c Chain>>, label: impl Into<String>) -> Self {
        let chain = chain.into();
        let label = self.with_node_of(chain, label.into());
        self.see_site(chain.and_then(Chain::site), label)
    }

    /// The same with the user's own line that leads into a library, if there is one.
    pub fn see_own<'c>(
        self,
        chain: impl Into<Option<&'c Chain>>,
        label: impl Into<String>,
    ) -> Self {
        let chain = chain.into();
        let label = self.with_node_of(chain, label.into());
        self.see_site(chain.and_then(|chain| chain.own_sites().first()), label)
    }

    fn with_node_of(&self, chain: Option<&Chain>, label: String) -> String {
        let node = chain.and_then(|chain| chain.node.as_ref());
        match node.filter(|&node| self.node.as_ref() != Some(node)) {
            Some(node) => format!("{label}, in {node}"),
            None => label,
        }
    }

    pub fn see_site(mut self, site: Option<&Site>, label: impl Into<String>) -> Self {
        let shown = || self.site.iter().chain(self.related.iter().map(|mark| &mark.site));
        let site = site.filter(|&new| shown().all(|it| it != new));
        self.related.extend(site.map(|site| Mark { site: site.clone(), label: label.into() }));
        self
    }

    /// Joins the findings that have one cause, or that differ only in the calls that led to their line.
    pub fn merge(findings: Vec<Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for found in findings {
            match merged.iter().position(|known| known.is_one_with(&found)) {
                Some(place) => {
                    let known = merged.remove(place);
                    merged.insert(place, known.joined(found));
                }
                None => merged.push(found),
            }
        }
        merged
    }

    fn is_one_with(&self, other: &Self) -> bool {
        let has_same_line = (self.level, &self.site, &self.user_site)
            == (other.level, &other.site, &other.user_site);
        let has_same_cause = self.repair.cause.is_some() && self.repair.cause == other.repair.cause;
        (self.code, &self.node) == (other.code, &other.node) && (has_same_line || has_same_cause)
    }

    /// The graver or else the earlier of the two, with the frames, the lines and the remedies of both.
    fn joined(self, other: Self) -> Self {
        let rank = |finding: &Self| (finding.level, finding.repair.position);
        let (mut joined, other) =
            if rank(&other) < rank(&self) { (other, self) } else { (self, other) };
        joined.frames |= &other.frames;
        joined.repair.remedies.extend(other.repair.remedies);
        if other.repair.cause.is_none() {
            return joined;
        }
        let label = match other.repair.draw.is_empty() {
            true => SAME_FIX.to_owned(),
            false => other.label.unwrap_or_default(),
        };
        joined = joined.see_site(other.site.as_ref(), label);
        for mark in other.related {
            joined = joined.see_site(Some(&mark.site), mark.label);
        }
        joined
    }

    /// Adds the remedies for one of its draws, with the best first.
    pub fn remedies(mut self, remedies: Vec<Remedy>) -> Self {
        self.repair.remedies.push(remedies);
        self
    }

    /// Its place and what happens there, or else its message.
    pub fn in_a_sentence(&self) -> String {
        match self.site.as_ref().zip(self.label.as_ref()) {
            _ if let Some(headline) = &self.headline => headline.clone(),
            Some((site, label)) => format!("{site} {label}"),
            None => self.message.clone(),
        }
    }

    pub fn frames(self, frames: FrameSet) -> Self {
        Self { frames, ..self }
    }

    pub fn proof(self, proof: impl Into<String>) -> Self {
        Self { proof: Some(proof.into()), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// Places a finding at an op's line, or at that of its forward op if it is of a backward pass.
pub fn at_op<C: Copy + PartialEq>(finding: Finding<C>, trace: &Trace, op: &Op) -> Finding<C> {
    let [own, forward] = [op.chain, op.forward].map(|id| trace.chain(id?));
    let finding = match (&op.node, forward) {
        (Some(node), Some(_)) => finding
            .at(forward, format!("calls `{}` in its backward pass, {node}", op.name))
            .see(own, "the backward pass starts here"),
        (Some(node), None) => finding.at(own, format!("runs {node}, which calls `{}`", op.name)),
        (None, _) => finding.at(own, format!("calls `{}`", op.name)),
    };
    let (name, module, backward) = (op.name.clone(), op.module.clone(), op.node.clone());
    let op = Operation { name, module, backward, difference: None, cause: None };
    Finding { op: Some(op), ..finding }
}

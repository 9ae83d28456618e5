//! Decides how a collection is loaded.
//!
//! One that is created or replaced is filled under a name of ours, gets its indexes, and takes its own name in one
//! step. Any other load goes straight to the collection, in one transaction if it is small.

use std::sync::atomic::AtomicBool;

use mongodb::bson::{Document, doc};
use rowferry_core::{
    Error, LoadPlan, LoadRequest, Mode, Result, Sending, Standing, Step, StepKind, Strategy, Unit,
};

use super::blueprint::Blueprint;
use super::layout::{Layout, Present, Rows};
use super::repeats::{self, keys_stay_distinct};
use super::rights::Rights;
use super::writer::{Action, Target};
use crate::server::{Collection, Server, spell};

/// What has been found at the sink for one table.
pub struct Place {
    pub name: String,
    pub collection: Option<Collection>,
    pub has_rows: bool,
    /// The name under which this pipeline fills it.
    pub staging: String,
    /// What interrupted runs have left, this pipeline's among them.
    pub leftovers: Vec<String>,
}

pub struct Planned {
    pub plan: LoadPlan,
    /// Without its load's position.
    pub unit: Unit,
    /// By the plans' destinations.
    pub targets: Vec<(String, Target)>,
}

pub fn plan(server: &Server, rights: &Rights, place: &Place, request: &LoadRequest<'_>) -> Result<Planned> {
    let (label, existing, is_plain) =
        (server.label(&place.name), place.collection.as_ref(), server.facts.is_plain);
    let is_all = matches!(request.sending, Sending::All);
    let replaces = is_all && (request.mode.replaces() || request.mode == Mode::Mirror && place.has_rows);
    refuse_unsupported(request, place, replaces)?;

    let present = existing
        .map(|collection| Present::read(server, collection, place.has_rows && !replaces))
        .transpose()?;
    let LoadRequest { columns, key, types, key_is_named, .. } = request;
    let layout =
        Layout::new(&Rows { columns, key, key_is_named: *key_is_named, types }, present.as_ref(), is_plain)?;
    let blueprint = match existing.zip(present) {
        Some((collection, Present { indexes, .. })) => {
            Blueprint { options: collection.options.clone(), indexes, omissions: Vec::new() }
        }
        None => Blueprint::new(request.fit.as_ref(), columns, &layout)?,
    };
    let mut plan = LoadPlan::direct(label.clone(), label, layout.columns.clone(), layout.key.clone());
    plan.creates = existing.is_none();
    plan.omissions = blueprint.omissions.clone();
    plan.chunks = request.skips_rows.then(Default::default);
    plan.can_mend = !layout.matched.is_empty() && !layout.key.is_empty();
    if matches!(request.sending, Sending::Nothing) || matches!(request.standing, Standing::Finished { .. }) {
        return Ok(Planned { plan, unit: Unit::default(), targets: Vec::new() });
    }

    let starts_afresh = existing.is_none() || replaces || request.mode == Mode::Fresh;
    let obstacle =
        starts_afresh.then(|| obstacle_to_renaming(server, rights, place, request, &blueprint)).flatten();
    if let Some(obstacle) = obstacle.filter(|_| request.mode == Mode::CompleteAtomic && existing.is_some()) {
        return Err(Error::usage(format!("{} cannot be replaced in one step: {obstacle}", plan.label))
            .with_hint("use --mode complete"));
    }
    let is_staged = starts_afresh && obstacle.is_none();
    let is_capped = blueprint.options.get_bool("capped").unwrap_or(false);
    let action = action(request, &layout, starts_afresh);
    if action != Action::Insert {
        layout.needs_key(&plan.label)?;
    }
    let ignores_case = repeats::ignores_case(&blueprint.options);
    // Only a writer that sees all the keys can tell that one comes twice.
    let may_repeat_keys = action != Action::Insert && (ignores_case || !keys_stay_distinct(request, &layout));
    let is_in_order = is_capped || may_repeat_keys || replaces && !is_staged;
    let is_worth_it =
        request.options.strategy.map_or(request.is_large, |strategy| strategy == Strategy::Parallel);
    let room = crate::most_workers(request.relation);
    plan.writers = if is_worth_it && !is_in_order { request.most_writers.min(room) } else { 1 };
    plan.is_repeatable = is_staged || replaces || action != Action::Insert;
    plan.writers_commit =
        is_all && (plan.writers > 1 || !plan.is_repeatable || is_staged && request.wants_resumable);
    plan.strategy = match () {
        _ if plan.writers > 1 => Strategy::Parallel,
        _ if is_staged && !request.skips_rows => Strategy::Rebuild,
        _ => Strategy::ThroughIndexes,
    };
    plan.continues = is_staged
        && request.standing == Standing::Partial
        && plan.writers_commit
        && request.key_is_unique
        && layout.matched == [crate::read::fields::ID];

    let collection = if is_staged { &place.staging } else { &place.name };
    let unit = if is_staged {
        staged(server, place, request, &blueprint, &plan)?
    } else {
        in_place(place, &blueprint, &plan)?
    };
    let mut options = doc! {"ordered": is_in_order && !request.skips_rows && action != Action::AddMissing};
    // The source may hold documents from before it had its validator.
    if plan.creates
        && blueprint.options.contains_key("validator")
        && rights.allow(collection, &["bypassDocumentValidation"])
    {
        options.insert("bypassDocumentValidation", true);
    }
    let target = Target {
        collection: collection.clone(),
        // Slices that were cut off have left some of their rows.
        action: if plan.continues { Action::Replace } else { action },
        options,
        clears: replaces && !is_staged && existing.is_some(),
        may_be_atomic: !starts_afresh
            && !is_capped
            && !request.skips_rows
            && action != Action::AddMissing
            && plan.writers == 1
            && existing.is_some_and(Collection::has_id_index),
        overlaps: !is_in_order && is_worth_it && room > 1,
        sifts: is_all
            && is_worth_it
            && place.has_rows
            && action != Action::Insert
            && layout.matched == [crate::read::fields::ID],
        may_repeat_keys,
        ignores_case,
        has_written: AtomicBool::new(false).into(),
        layout,
    };
    let needed = [
        ("insert", true),
        ("update", matches!(target.action, Action::Merge | Action::Replace)),
        ("remove", target.clears),
    ];
    rights.need(
        collection,
        &needed.iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| *name).collect::<Vec<_>>(),
    )?;
    let mut targets = Vec::new();
    if matches!(request.sending, Sending::Changes { removed: [_, ..] }) {
        rights.need(collection, &["remove"])?;
        let (layout, destination) =
            (target.layout.of_key(is_plain), format!("{} (removals)", plan.destination));
        let removals = LoadPlan::direct(
            plan.label.clone(),
            destination.clone(),
            layout.columns.clone(),
            layout.key.clone(),
        );
        plan.removals = Some(removals.into());
        targets.push((
            destination,
            Target { layout, action: Action::Delete, may_repeat_keys: false, ..target.clone() },
        ));
    }
    targets.push((plan.destination.clone(), target));
    Ok(Planned { plan, unit, targets })
}

fn refuse_unsupported(request: &LoadRequest<'_>, place: &Place, replaces: bool) -> Result<()> {
    let (name, kind) = (&place.name, place.collection.as_ref().map(|collection| collection.kind.as_str()));
    let (problem, hint) = match kind {
        Some("view") => (format!("{name} is a view"), "name a collection"),
        Some("timeseries")
            if request.mode.merges() && !replaces && !matches!(request.sending, Sending::Nothing) =>
        {
            (
                format!("{name} is a time series, which has no key to merge by"),
                "use --mode append or complete",
            )
        }
        _ if replaces && request.mode == Mode::Mirror && request.filter.is_some() => (
            format!(
                "{name} has no key to mend it by, and replacing it would remove the rows outside the filter"
            ),
            "name a key with --key",
        ),
        _ if request.options.staging.table.is_some() => {
            ("MongoDB takes no staging table of the user's".to_owned(), "leave that option out")
        }
        _ => return Ok(()),
    };
    Err(Error::usage(problem).with_hint(hint))
}

fn action(request: &LoadRequest<'_>, layout: &Layout, starts_afresh: bool) -> Action {
    match request.mode {
        _ if starts_afresh => Action::Insert,
        Mode::Missing => Action::AddMissing,
        Mode::Overwrite => Action::Replace,
        Mode::Mirror if matches!(request.sending, Sending::All) => Action::Insert,
        Mode::Incremental | Mode::Mirror if layout.encoder.is_whole() => Action::Replace,
        Mode::Incremental | Mode::Mirror => Action::Merge,
        _ => Action::Insert,
    }
}

/// Why a new collection cannot take the name.
fn obstacle_to_renaming(
    server: &Server,
    rights: &Rights,
    place: &Place,
    request: &LoadRequest<'_>,
    blueprint: &Blueprint,
) -> Option<&'static str> {
    let actions =
        ["createCollection", "createIndex", "insert", "find", "dropCollection", "renameCollectionSameDB"];
    let has_search_index = || {
        let command = doc! {"aggregate": &place.name, "pipeline": [{"$listSearchIndexes": {}}], "cursor": {}};
        server.list(&command, true).is_ok_and(|indexes| !indexes.is_empty())
    };
    let is_sharded = || {
        server
            .run(doc! {"collStats": &place.name})
            .map_or(true, |stats| stats.get_bool("sharded").unwrap_or(false))
    };
    match place.collection {
        _ if request.options.strategy == Some(Strategy::ThroughIndexes) => {
            Some("the strategy is through-indexes")
        }
        _ if blueprint.options.contains_key("timeseries") => Some("it is a time series"),
        _ if blueprint.options.contains_key("encryptedFields") => Some("it has encrypted fields"),
        _ if ![&place.name, &place.staging].iter().all(|name| rights.allow(name, &actions)) => {
            Some("the user may not create, rename and drop collections")
        }
        Some(_) if server.facts.is_sharded && is_sharded() => Some("it is sharded"),
        Some(_) if has_search_index() => Some("it has a search index"),
        _ => None,
    }
}

fn step(command: &Document, kind: StepKind) -> Result<Step> {
    Ok(Step { statement: spell(command)?, kind })
}

fn staged(
    server: &Server,
    place: &Place,
    request: &LoadRequest<'_>,
    blueprint: &Blueprint,
    plan: &LoadPlan,
) -> Result<Unit> {
    let stale = place.leftovers.iter().filter(|name| !(plan.continues && **name == place.staging));
    let mut before: Vec<Document> = stale.map(|name| doc! {"drop": name}).collect();
    before.extend((!plan.continues).then(|| blueprint.create(&place.staging)));
    let mut after = Vec::new();
    // A row can be skipped only if its refusal comes with it.
    if request.skips_rows { &mut before } else { &mut after }
        .extend(blueprint.create_indexes(&place.staging));
    let [before, mut after] = [before, after].map(|commands| {
        commands.iter().map(|command| step(command, StepKind::Run)).collect::<Result<Vec<_>>>()
    });
    if let (Ok(after), Mode::Fresh, Some(_)) = (&mut after, request.mode, &place.collection) {
        let kind = StepKind::ExpectNoRow { problem: "it is no longer empty".to_owned(), columns: Vec::new() };
        after.push(step(&doc! {"find": &place.name, "limit": 1}, kind)?);
    }
    let rename = doc! {
        "renameCollection": server.label(&place.staging), "to": &plan.label, "dropTarget": place.collection.is_some(),
    };
    Ok(Unit {
        before: before?,
        after: [after?, vec![step(&rename, StepKind::Publish)?]].concat(),
        undo: vec![step(&doc! {"drop": &place.staging}, StepKind::Discard)?],
        ..Unit::default()
    })
}

fn in_place(place: &Place, blueprint: &Blueprint, plan: &LoadPlan) -> Result<Unit> {
    if !plan.creates {
        let kind = StepKind::RemoveOwnRows { count: String::new(), own_rows: 0 };
        return Ok(Unit {
            undo: vec![Step { statement: plan.destination.clone(), kind }],
            ..Unit::default()
        });
    }
    let before = [blueprint.create(&place.name)].into_iter().chain(blueprint.create_indexes(&place.name));
    Ok(Unit {
        before: before.map(|command| step(&command, StepKind::Run)).collect::<Result<_>>()?,
        undo: vec![step(&doc! {"drop": &place.name}, StepKind::Run)?],
        ..Unit::default()
    })
}

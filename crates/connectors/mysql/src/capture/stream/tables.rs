//! The followed tables as the stream goes along, and which of the log's tables matter to each.

use std::collections::HashMap;

use rowferry_core::Result;
use rowferry_core::change::{Changes, Definition, Followed, News};

use super::Output;
use super::changes::{Buffers, Watch};
use crate::capture::bookmark::Bookmark;
use crate::capture::ddl::Statement;
use crate::capture::log::{Event, RowsKind, kind, mapped_name};
use crate::capture::lookup::Lookup;
use crate::capture::position::{Place, Spot};
use crate::capture::shape::{Name, Parent};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It has no bookmark, and its creation is still to come.
    Unborn,
    Known,
    /// It needs a new copy, and nothing more is given for it.
    Lost,
}

pub struct Tracked {
    pub followed: Followed,
    pub name: Name,
    pub bookmark: Bookmark,
    pub standing: Standing,
    /// The end of the last statement that redefined it before its bookmark's place.
    pub redefined_at: Option<Place>,
}

impl Tracked {
    /// Whether its bookmark already tells of the group that ends here.
    pub fn is_defined_after(&self, end: Place) -> bool {
        self.bookmark.taken.as_ref().is_some_and(|taken| end <= taken.place)
    }

    /// Whether the rows of the group that ends here are to be given.
    #[inline]
    pub fn wants(&self, end: Place) -> bool {
        let is_held =
            self.bookmark.taken.as_ref().is_some_and(|taken| taken.holds_rows && end <= taken.place);
        self.standing != Standing::Lost && !is_held
    }

    pub fn has_in_sight(&self, name: &Name) -> bool {
        self.name == *name || self.bookmark.parents.iter().any(|parent| parent.name == *name)
    }
}

pub struct Tables {
    pub lookup: Lookup,
    pub(super) all: Vec<Tracked>,
    /// The numbers of the tables whose bookmarks lie ahead, the nearest last.
    ahead: Vec<usize>,
    has_unborn: bool,
    pub(super) has_news: bool,
    pub(super) watches: Vec<Watch>,
    /// By a database's name, a zero, and a table's name.
    watch_numbers: HashMap<Vec<u8>, usize>,
    key: Vec<u8>,
    /// The table ids of the group in hand, and their watches.
    mapped: Vec<(u64, usize)>,
    pub(super) buffers: Buffers,
    inflated: Vec<u8>,
}

impl Tables {
    pub fn new(lookup: Lookup, followed: &[Followed], start: &Spot) -> Result<Self> {
        let track = |followed: &Followed| {
            let bookmark = followed.bookmark.as_deref().map(Bookmark::parse).transpose()?;
            Ok(Tracked {
                name: Name::new(&followed.table.schema, &followed.table.name, &lookup.server),
                standing: if bookmark.is_some() { Standing::Known } else { Standing::Unborn },
                bookmark: bookmark.unwrap_or_default(),
                followed: Followed { bookmark: None, ..followed.clone() },
                redefined_at: None,
            })
        };
        let all = followed.iter().map(track).collect::<Result<Vec<_>>>()?;
        let (ahead, watches, watch_numbers, key, mapped, buffers, inflated) = Default::default();
        let (has_unborn, has_news) = (true, false);
        let mut tables = Self {
            lookup,
            all,
            ahead,
            has_unborn,
            has_news,
            watches,
            watch_numbers,
            key,
            mapped,
            buffers,
            inflated,
        };
        tables.find_redefinitions(start)?;
        Ok(tables)
    }

    /// A bookmark without a snapshot describes the table as it is now, and rows from before a change to it would be
    /// misread. They must be known for that before any of them is given.
    fn find_redefinitions(&mut self, start: &Spot) -> Result<()> {
        let own = self.all.iter().filter_map(|tracked| tracked.bookmark.taken.as_ref());
        let places = own.filter(|taken| !taken.holds_rows && taken.server == self.lookup.server.log_name);
        let Some(until) = places.map(|taken| taken.place).max().filter(|until| *until > start.place) else {
            return Ok(());
        };
        self.lookup.scan(start, until, |lookup, event, gatherer, _| {
            if kind::is_query(event.kind) {
                let statement =
                    lookup.statement(event, &mut self.buffers.scratch.recoder)?.0.parse(&lookup.server);
                for name in statement.redefined() {
                    for tracked in self.all.iter_mut().filter(|tracked| tracked.has_in_sight(name)) {
                        if tracked.is_defined_after(gatherer.place()) {
                            tracked.redefined_at = Some(gatherer.place());
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// Gives each table's first definition.
    pub fn introduce(&mut self, out: &mut Changes) {
        for number in 0..self.all.len() {
            match (&self.all[number].bookmark.shape, self.all[number].standing) {
                (Some(_), _) => self.tell(number, News::Defined(self.definition(number)), out),
                (None, Standing::Known) => self.tell(number, News::Dropped, out),
                (None, _) => {}
            }
        }
        for number in 0..self.all.len() {
            let (bookmark, server) = (&self.all[number].bookmark, &self.lookup.server);
            if bookmark.taken.as_ref().is_some_and(|taken| taken.server != server.log_name) {
                self.lose(
                    number,
                    "it was copied from another server, whose log the stream had not caught up with",
                    out,
                );
            } else if bookmark.omits_parent_shapes && !bookmark.parents.is_empty() && !server.logs_cascades {
                self.lose(number, "the server no longer logs the actions of its foreign keys", out);
            }
        }
        let place = |number: &usize| self.all[*number].bookmark.taken.as_ref().map(|taken| taken.place);
        let is_ahead =
            |number: &usize| self.all[*number].standing != Standing::Lost && place(number).is_some();
        self.ahead = (0..self.all.len()).filter(is_ahead).collect();
        self.ahead.sort_by_key(|number| std::cmp::Reverse(place(number)));
        self.watch();
    }

    pub(super) fn definition(&self, number: usize) -> Definition {
        let Tracked { followed, bookmark, .. } = &self.all[number];
        let (server, charset) = (&self.lookup.server, self.lookup.settings.assumed_charset);
        let shape = bookmark.shape.as_ref();
        shape
            .map(|shape| shape.definition(&followed.table, &bookmark.parents, server, charset))
            .unwrap_or_default()
    }

    pub(super) fn tell(&mut self, number: usize, news: News, out: &mut Changes) {
        self.has_news = true;
        out.add_news(number, news);
    }

    pub(super) fn lose(&mut self, number: usize, reason: &str, out: &mut Changes) {
        if std::mem::replace(&mut self.all[number].standing, Standing::Lost) != Standing::Lost {
            self.tell(number, News::NeedsCopy(reason.to_owned()), out);
        }
    }

    pub fn lose_all(&mut self, end: Place, reason: &str, out: &mut Changes) {
        for number in 0..self.all.len() {
            if self.all[number].wants(end) && self.all[number].bookmark.shape.is_some() {
                self.lose(number, reason, out);
            }
        }
    }

    /// Whether no table wants the rows of the group that ends here.
    pub fn are_all_past(&self, end: Place) -> bool {
        !self.all.iter().any(|tracked| tracked.wants(end))
    }

    pub fn has_snapshots_ahead(&self) -> bool {
        let holds_rows =
            |number: &usize| self.all[*number].bookmark.taken.as_ref().is_some_and(|taken| taken.holds_rows);
        self.ahead.iter().any(holds_rows)
    }

    /// A cascade that is given for one table is carried on to others by the sink, so all their snapshots must lie on
    /// the same side of it. Returns a table that wants its rows, if they do not.
    pub(super) fn torn_chain(&self, first: usize, end: Place) -> Option<usize> {
        let mut chain = vec![first];
        for position in 0.. {
            let name = &self.all[*chain.get(position).filter(|_| !self.ahead.is_empty())?].name;
            for (number, tracked) in self.all.iter().enumerate() {
                let Bookmark { shape: Some(shape), parents, .. } = &tracked.bookmark else { continue };
                let is_chained = |parent: &Parent| parent.name == *name && shape.is_chained_to(parent);
                if tracked.standing != Standing::Known
                    || !parents.iter().any(is_chained)
                    || chain.contains(&number)
                {
                    continue;
                }
                if tracked.wants(end) != self.all[first].wants(end) {
                    return Some(if tracked.wants(end) { number } else { first });
                }
                chain.push(number);
            }
        }
        None
    }

    /// Frees the bookmarks up to this place from it, so that they hold on any server. Returns whether there has been
    /// news since the last call.
    #[inline]
    pub fn arrive(&mut self, place: Place, is_head: bool, out: &mut Changes) -> bool {
        let is_reached =
            |tracked: &Tracked| tracked.bookmark.taken.as_ref().is_none_or(|taken| taken.place <= place);
        while let Some(number) = self.ahead.pop_if(|number| is_reached(&self.all[*number])) {
            if self.all[number].standing != Standing::Lost {
                self.all[number].bookmark.taken = None;
                self.tell(number, News::Bookmark(self.all[number].bookmark.text()), out);
            }
        }
        if is_head && std::mem::take(&mut self.has_unborn) {
            for number in 0..self.all.len() {
                if self.all[number].standing == Standing::Unborn {
                    self.lose(number, "the log does not show how it was made", out);
                }
            }
        }
        std::mem::take(&mut self.has_news)
    }

    /// Lists the tables whose rows are needed.
    pub(super) fn watch(&mut self) {
        self.watches.clear();
        self.watch_numbers.clear();
        self.mapped.clear();
        for (number, tracked) in self.all.iter().enumerate() {
            let parents = tracked
                .bookmark
                .parents
                .iter()
                .enumerate()
                .map(|(position, own)| (&own.name, Some(position)));
            for (name, parent) in parents.chain([(&tracked.name, None)]) {
                let key = format!("{}\0{}", name.schema, name.table).into_bytes();
                let position = *self.watch_numbers.entry(key).or_insert_with(|| {
                    self.watches.push(Watch::default());
                    self.watches.len() - 1
                });
                self.watches[position].add(number, parent);
            }
        }
    }

    #[inline]
    pub fn watch_of(&mut self, [schema, table]: [&[u8]; 2]) -> Option<usize> {
        self.key.clear();
        [schema, &[0], table].iter().for_each(|part| self.key.extend_from_slice(part));
        if self.lookup.server.folds_names
            && !self.key.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
        {
            self.key = String::from_utf8_lossy(&self.key).to_lowercase().into_bytes();
        }
        self.watch_numbers.get(&self.key).copied()
    }

    pub fn begin_group(&mut self) {
        self.mapped.clear();
    }

    /// Takes a table map, rows or a statement, of a group that has committed.
    #[inline]
    pub(super) fn play(&mut self, event: &Event<'_>, out: &mut Output<'_>) -> Result<()> {
        if let Some(rows_kind) = RowsKind::of(event.kind) {
            let id = event.table_id()?;
            let Some(&(_, watch)) = self.mapped.iter().find(|(own, _)| *own == id) else { return Ok(()) };
            let mut inflated = std::mem::take(&mut self.inflated);
            self.give_rows(
                watch,
                &crate::capture::log::RowsHead::parse(event, rows_kind, &mut inflated)?,
                out,
            )?;
            self.inflated = inflated;
        } else if event.kind == kind::TABLE_MAP {
            let (id, (name, map)) = (event.table_id()?, mapped_name(event)?);
            self.mapped.retain(|(own, _)| *own != id);
            if let Some(watch) = self.watch_of(name) {
                self.watches[watch].set_map(map);
                self.mapped.push((id, watch));
            }
        } else {
            let (logged, is_doubtful) = self.lookup.statement(event, &mut self.buffers.scratch.recoder)?;
            let statement: Statement = logged.parse(&self.lookup.server);
            self.follow(&statement, &logged, is_doubtful, out)?;
        }
        Ok(())
    }
}

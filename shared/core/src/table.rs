//! The answers to one kind of question, and the ways in which they are fetched.
//!
//! Asking a table for a fact that it lacks puts that fact on a wish list. So nothing is read unless a verdict depends
//! on it.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Time;
use crate::error::{CloudError, CloudResult, ErrorKind, Trouble};
use crate::model::MAX_IDS;

pub(crate) const READS_AT_ONCE: usize = 6;
/// How often a paced read is made again after it was throttled.
const MAX_THROTTLINGS: usize = 3;

/// Why a fact is not known. Whatever depends on it is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    NotRead,
    Failed(Box<CloudError>),
    /// A record that could hold a veto does not open. Holds where it is, and why.
    Damaged(String),
    /// There are too many stacks to search for the one that made this.
    TooManyStacks(String),
}

pub type Known<T> = Result<T, Unknown>;

/// Collects the answers, or gives the first that is unknown. Unlike `collect`, it puts every question first, so that
/// one round of reads answers them all.
pub fn all_known<T>(answers: impl IntoIterator<Item = Known<T>>) -> Known<Vec<T>> {
    let answers: Vec<_> = answers.into_iter().collect();
    answers.into_iter().collect()
}

#[derive(Clone, Debug)]
pub struct Table<K, V> {
    answers: BTreeMap<K, CloudResult<V>>,
    /// Shared between clones, so that questions put to an edited copy still reach the observer.
    wanted: Rc<RefCell<BTreeSet<K>>>,
    /// When each answer was asked for, where that was paced.
    asked_at: BTreeMap<K, Time>,
    /// For each listing, the indexes that [`Table::search`] has built so far, by the name of their field.
    indexes: RefCell<BTreeMap<K, BTreeMap<&'static str, Positions>>>,
}

/// For each value of a field, the positions in a listing of the things that have it.
type Positions = HashMap<String, Vec<usize>>;

/// A field by which listings of `T` are searched. A thing may have any number of values in it.
pub(crate) struct Field<T> {
    pub name: &'static str,
    pub values: fn(&T) -> Vec<&str>,
}

impl<K: Ord, V> Table<K, V> {
    pub fn get<Q>(&self, key: &Q) -> Known<&V>
    where
        K: Borrow<Q>,
        Q: Ord + ToOwned<Owned = K> + ?Sized,
    {
        match self.answers.get(key) {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(error)) => Err(Unknown::Failed(Box::new(error.clone()))),
            None => {
                self.wanted.borrow_mut().insert(key.to_owned());
                Err(Unknown::NotRead)
            }
        }
    }

    /// Puts a fact on the wish list before it is needed, so that it is read together with others.
    pub fn prefetch<Q>(&self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Ord + ToOwned<Owned = K> + ?Sized,
    {
        let _ = self.get(key);
    }

    /// Whether the fact has been read, or is on the wish list.
    pub(crate) fn is_asked_for<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.answers.contains_key(key) || RefCell::borrow(&self.wanted).contains(key)
    }

    /// The answer if it has been read, without asking for it.
    pub fn peek<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.answers.get(key)?.as_ref().ok()
    }

    pub fn answers(&self) -> impl Iterator<Item = &V> {
        self.answers.values().flatten()
    }

    pub fn insert(&mut self, key: K, answer: CloudResult<V>) {
        self.indexes.get_mut().remove(&key);
        self.answers.insert(key, answer);
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.answers_mut().map(|(_, answer)| answer)
    }

    pub(crate) fn answers_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.indexes.get_mut().clear();
        self.answers.iter_mut().filter_map(|(key, answer)| Some((key, answer.as_mut().ok()?)))
    }

    pub(crate) fn asked_at(&self) -> &BTreeMap<K, Time> {
        &self.asked_at
    }

    pub(crate) fn wanted_count(&self) -> usize {
        RefCell::borrow(&self.wanted).len()
    }

    pub(crate) fn take_wanted(&self) -> Vec<K> {
        self.wanted.take().into_iter().collect()
    }
}

impl<K: Ord, V> Table<K, Vec<V>> {
    /// The things in one listing that have `value` in `field`. It uses an index, because each of thousands of things may
    /// search the same listing.
    pub(crate) fn search<Q>(&self, key: &Q, field: &Field<V>, value: &str) -> Known<Vec<&V>>
    where
        K: Borrow<Q>,
        Q: Ord + ToOwned<Owned = K> + ?Sized,
    {
        let (listing, mut indexes) = (self.get(key)?, self.indexes.borrow_mut());
        let index = indexes.entry(key.to_owned()).or_default().entry(field.name).or_insert_with(|| {
            let entries = listing.iter().enumerate().flat_map(|(position, thing)| {
                (field.values)(thing).into_iter().unique().map(move |value| (value.to_owned(), position))
            });
            entries.into_group_map()
        });
        Ok(index.get(value).into_iter().flatten().map(|position| &listing[*position]).collect())
    }

    /// For a look-up by id, whose answer has one element or none.
    pub fn find<Q>(&self, id: &Q) -> Known<Option<&V>>
    where
        K: Borrow<Q>,
        Q: Ord + ToOwned<Owned = K> + ?Sized,
    {
        Ok(self.get(id)?.first())
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { answers: BTreeMap::new(), wanted: Rc::default(), asked_at: BTreeMap::new(), indexes: RefCell::default() }
    }
}

// As a list of pairs, because JSON's keys can only be strings.
impl<K: Serialize, V: Serialize> Serialize for Table<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.answers)
    }
}

impl<'de, K: Ord + DeserializeOwned, V: DeserializeOwned> Deserialize<'de> for Table<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = Vec::<(K, CloudResult<V>)>::deserialize(deserializer)?;
        Ok(Self { answers: pairs.into_iter().collect(), ..Self::default() })
    }
}

/// Keeps many reads below a service's rate limit.
#[async_trait(?Send)]
pub(crate) trait Pacer {
    /// Waits until `calls` more may be made, of `total` in this round, and returns the time.
    async fn wait_for(&self, calls: usize, total: usize) -> CloudResult<Time>;
    async fn back_off(&self);
}

/// One pass over the wish lists. An error ends the look. Any other failure is stored, for the planner to see.
pub(crate) struct Round<'a> {
    pub pacer: &'a dyn Pacer,
    pub reads: usize,
    /// Those that are a fault in the caller's rights.
    pub failures: Vec<CloudError>,
}

/// What a failed read means for the look.
enum Effect {
    EndsIt,
    IsAFault,
    IsAnAnswer,
}

/// A thing that vanished in the middle of a look has made the look stale.
fn usual_effect(error: &CloudError) -> Effect {
    if error.may_pass() { Effect::EndsIt } else { Effect::IsAFault }
}

impl Round<'_> {
    /// One call for each wanted key.
    pub async fn each<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        self.one_by_one(table.take_wanted(), table, &read, usual_effect).await
    }

    /// CloudFormation forgets a stack 90 days after its deletion, while tags go on naming it.
    pub async fn forgettable<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let effect = |it: &CloudError| if it.kind == ErrorKind::Gone { Effect::IsAnAnswer } else { usual_effect(it) };
        self.one_by_one(table.take_wanted(), table, &read, effect).await
    }

    /// A region that the organisation forbids is a finding, and no fault in the caller's rights.
    pub async fn in_any_region<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let effect =
            |it: &CloudError| if it.is_forbidden_by_organisation() { Effect::IsAnAnswer } else { usual_effect(it) };
        self.one_by_one(table.take_wanted(), table, &read, effect).await
    }

    /// For what no verdict depends on. Its failure is none of the look's, unless it is throttling, which soon passes.
    pub async fn optional<K: Ord, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let effect = |it: &CloudError| if it.is(Trouble::Throttled) { Effect::EndsIt } else { Effect::IsAnAnswer };
        self.one_by_one(table.take_wanted(), table, &read, effect).await
    }

    /// For a service that throttles early. A throttled call is made again, so that the others' answers are not lost.
    pub async fn paced<K: Ord + Clone, V>(
        &mut self,
        table: &mut Table<K, V>,
        read: impl AsyncFn(&K) -> CloudResult<V>,
    ) -> CloudResult<()> {
        let (wanted, pacer) = (table.take_wanted(), self.pacer);
        let patient = async |key: &K| {
            for _ in 0..MAX_THROTTLINGS {
                match read(key).await {
                    Err(error) if error.is(Trouble::Throttled) => pacer.back_off().await,
                    answer => return answer,
                }
            }
            read(key).await
        };
        for keys in wanted.chunks(2 * READS_AT_ONCE) {
            let now = pacer.wait_for(keys.len(), wanted.len()).await?;
            table.asked_at.extend(keys.iter().map(|key| (key.clone(), now)));
            self.one_by_one(keys.to_vec(), table, &patient, usual_effect).await?;
        }
        Ok(())
    }

    /// One call for many wanted keys. `keys_of` says which of them a found thing answers.
    pub async fn batched<K: Ord + Clone, V: Clone>(
        &mut self,
        table: &mut Table<K, Vec<V>>,
        read: impl AsyncFn(&[K]) -> CloudResult<Vec<V>>,
        keys_of: impl Fn(&V) -> &[K],
    ) -> CloudResult<()> {
        for keys in table.take_wanted().chunks(MAX_IDS) {
            let found = read(keys).await;
            self.note(&found, usual_effect)?;
            let empty = found.as_ref().map(|_| Vec::new()).map_err(Clone::clone);
            let mut answers: BTreeMap<_, _> = keys.iter().map(|key| (key.clone(), empty.clone())).collect();
            for thing in found.into_iter().flatten() {
                for key in keys_of(&thing) {
                    for list in answers.get_mut(key).into_iter().flatten() {
                        list.push(thing.clone());
                    }
                }
            }
            for (key, answer) in answers {
                table.insert(key, answer);
            }
        }
        Ok(())
    }

    async fn one_by_one<K: Ord, V>(
        &mut self,
        keys: Vec<K>,
        table: &mut Table<K, V>,
        read: &impl AsyncFn(&K) -> CloudResult<V>,
        effect: fn(&CloudError) -> Effect,
    ) -> CloudResult<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let mut answers =
            stream::iter(keys.into_iter().map(async |key| (read(&key).await, key))).buffered(READS_AT_ONCE);
        while let Some((answer, key)) = answers.next().await {
            self.note(&answer, effect)?;
            table.insert(key, answer);
        }
        Ok(())
    }

    fn note<T>(&mut self, answer: &CloudResult<T>, effect: fn(&CloudError) -> Effect) -> CloudResult<()> {
        self.reads += 1;
        let Err(error) = answer else { return Ok(()) };
        match effect(error) {
            Effect::EndsIt => return Err(error.clone()),
            Effect::IsAFault => self.failures.push(error.clone()),
            Effect::IsAnAnswer => {}
        }
        Ok(())
    }
}

//! When one static key had which value, as far as one trace unit's windows prove it.

/// One trace unit's part of one stream, within which points are in order of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamUnit {
    pub stream: Option<u32>,
    pub unit: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub fragment: u32,
    pub position: u64,
}

/// The points after one, up to and including another. Empty if the two are out of order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub after: Point,
    pub until: Point,
}

/// Windows that prove one value, with none between them that proves the other.
#[derive(Clone, Copy, Debug)]
pub struct Proofs {
    /// `None` for a window that proves both.
    pub value: Option<bool>,
    /// Where the key is trusted to have had the value.
    pub span: Span,
}

/// In order of time.
#[derive(Default)]
pub struct Timeline(Vec<Proofs>);

impl Span {
    /// The smallest that has both.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            after: self.after.min(other.after),
            until: self.until.max(other.until),
        }
    }

    /// An empty span that, joined to an earlier or a later one, reaches up to this one and not into it.
    pub fn reversed(self) -> Self {
        Self {
            after: self.until,
            until: self.after,
        }
    }
}

impl Proofs {
    /// Takes in its neighbour, unless that proves another value.
    #[inline]
    pub fn join(&mut self, other: &Self) -> bool {
        if self.value == other.value {
            self.span = self.span.join(other.span);
        }
        self.value == other.value
    }
}

impl Timeline {
    pub fn push(&mut self, later: Proofs) {
        if !self.0.last_mut().is_some_and(|last| last.join(&later)) {
            self.0.push(later);
        }
    }

    pub fn append(&mut self, later: Self) {
        later.0.into_iter().for_each(|proofs| self.push(proofs));
    }

    /// Adds a window's proof in its place.
    pub fn insert(&mut self, new: Proofs) {
        let start = |it: &Proofs| it.span.after.min(it.span.until);
        let index = self.0.partition_point(|it| start(it) <= start(&new));
        let later = Self(self.0.split_off(index));
        self.push(new);
        self.append(later);
    }

    pub fn values(&self) -> impl Iterator<Item = Option<bool>> {
        self.0.iter().map(|proofs| proofs.value)
    }

    pub fn value_at(&self, point: Point) -> Option<bool> {
        let proofs = self.first_until(point)?;
        proofs.value.filter(|_| proofs.span.after < point)
    }

    pub fn value_throughout(&self, span: Span) -> Option<bool> {
        let proofs = self.first_until(span.until)?;
        proofs.value.filter(|_| proofs.span.after <= span.after)
    }

    fn first_until(&self, point: Point) -> Option<&Proofs> {
        (self.0).get(self.0.partition_point(|it| it.span.until < point))
    }
}

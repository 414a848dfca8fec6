//! Brings every ceiling of a layout to what is stored, while it is being written to.

use std::sync::Arc;

use super::delivery::Delivery;
use super::lists::List;
use super::member::Token;
use super::review::Review;
use crate::domain::calendar::Day;
use crate::domain::cells::Part;
use crate::domain::codec::Values;
use crate::domain::id::Id;
use crate::domain::lineage::Lineage;
use crate::domain::rankings::Ranking;
use crate::store::error::Result;
use crate::store::pace::Pace;

/// The old ceilings of the others hold until it finishes, so it can be cut short.
pub struct Rebuild<'a> {
    delivery: &'a Delivery,
    lineage: &'a Arc<Lineage>,
    lists: Vec<List<'a>>,
    reviews: Vec<Review<'a>>,
    pace: Pace,
}

impl<'a> Rebuild<'a> {
    pub(super) async fn begin(
        delivery: &'a Delivery,
        lineage: &'a Arc<Lineage>,
        pace: Pace,
    ) -> Result<Self> {
        let days = lineage.possible_days(delivery.context.clock.now());
        let token = Token::new();
        let mut lists = Vec::new();
        let mut reviews = Vec::new();
        for day in days.into_iter().map(Some).chain([None]) {
            for element in lineage.latest().ranked_elements(Part::of(day)) {
                let ranking = Ranking { element, day };
                let list = List::new(
                    &delivery.context,
                    lineage.latest(),
                    ranking,
                    delivery.backlog.capacity,
                );
                list.replace_if_damaged(pace.next_deadline()).await?;
                lists.push(list);

                let mut review = Review::new(delivery, lineage, ranking, token, pace);
                review.set_others_aside().await?;
                review.lower_candidates().await?;
                reviews.push(review);
            }
        }
        Ok(Self { delivery, lineage, lists, reviews, pace })
    }

    /// Takes a record's total, or its slice of `day`, as read since the rebuild began.
    pub fn offer(&self, id: &Id, day: Option<Day>, values: &Values) {
        let layout = self.lineage.latest();
        for element in layout.ranked_elements(Part::of(day)) {
            if let Some(value) = values.get(element) {
                self.delivery.backlog.offer(layout, Ranking { element, day }, id, value, value);
            }
        }
    }

    /// For a key that cannot be read, and so could hold any value. No list is then complete until a
    /// later rebuild has read everything.
    pub async fn allow_for_unknown_values(&self) -> Result<()> {
        for list in &self.lists {
            list.admit_anything(self.pace.next_deadline()).await?;
        }
        Ok(())
    }

    /// Every total and slice must have been offered.
    pub async fn finish(self) -> Result<()> {
        self.delivery.flush(self.pace.next_deadline()).await?;
        for review in &self.reviews {
            review.settle_others().await?;
        }
        Ok(())
    }
}

//! Notices when two fields of one row would write to one family of columns.

use crate::plan::{ColumnId, FamilyId, FieldId};

/// Stands for one row, or for one value of a RECORD.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RowMark(u64);

/// Stands for the loader, where it fills a system column.
const NO_FIELD: u32 = u32::MAX;

/// Small, since each value makes one.
#[derive(Clone, Copy, Default)]
struct Claim {
    row: RowMark,
    /// Among the family's columns.
    column: u32,
    field: u32,
}

/// The last claim on each family. Marks are never reused, so nothing needs clearing between records or plans.
#[derive(Default)]
pub struct Claims {
    last: Vec<Claim>,
    opened: u64,
}

impl Claims {
    #[inline]
    pub fn open(&mut self) -> RowMark {
        self.opened += 1;
        RowMark(self.opened)
    }

    /// What an array claims if it goes to a subtable.
    pub fn no_column(family: FamilyId) -> ColumnId {
        ColumnId { family, index: u32::MAX as usize }
    }

    /// Fails with the field that already has the family in this row. None stands for the loader itself.
    #[inline(always)]
    pub fn take(&mut self, field: Option<FieldId>, column: ColumnId, row: RowMark) -> Result<(), Option<FieldId>> {
        let claim = match self.last.get_mut(column.family) {
            Some(claim) => claim,
            None => self.add(column.family),
        };
        let own = Claim { row, column: column.index as u32, field: field.map_or(NO_FIELD, |field| field as u32) };
        if claim.row == row {
            return Err(Self::take_over(claim, own));
        }
        *claim = own;
        Ok(())
    }

    #[cold]
    fn take_over(claim: &mut Claim, own: Claim) -> Option<FieldId> {
        Some(std::mem::replace(claim, own).field).filter(|field| *field != NO_FIELD).map(|field| field as FieldId)
    }

    #[cold]
    fn add(&mut self, family: FamilyId) -> &mut Claim {
        self.last.resize(family + 1, Claim::default());
        &mut self.last[family]
    }

    pub fn is_taken(&self, family: FamilyId, row: RowMark) -> bool {
        self.last.get(family).is_some_and(|claim| claim.row == row)
    }

    pub fn is_filled(&self, column: ColumnId, row: RowMark) -> bool {
        self.last.get(column.family).is_some_and(|claim| claim.row == row && claim.column as usize == column.index)
    }
}

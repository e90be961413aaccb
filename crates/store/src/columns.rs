//! Typed access to Arrow columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::{MapBuilder, StringBuilder};
use arrow_array::{Array, ArrayRef, Int64Array, MapArray, RecordBatch, StringArray};

/// Makes one table's columns from its rows.
pub(crate) struct Builder<'a, Row> {
    rows: &'a [Row],
    columns: Vec<(&'static str, ArrayRef, bool)>,
}

impl<'a, Row> Builder<'a, Row> {
    pub fn new(rows: &'a [Row]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    pub fn int(self, name: &'static str, get: impl Fn(&Row) -> i64) -> Self {
        let column = Int64Array::from_iter_values(self.rows.iter().map(get));
        self.push(name, column, false)
    }

    pub fn optional(self, name: &'static str, get: impl Fn(&Row) -> Option<i64>) -> Self {
        let column: Int64Array = self.rows.iter().map(get).collect();
        self.push(name, column, true)
    }

    pub fn text(self, name: &'static str, get: impl Fn(&'a Row) -> &'a str) -> Self {
        let column = StringArray::from_iter_values(self.rows.iter().map(get));
        self.push(name, column, false)
    }

    pub fn map(self, name: &'static str, get: impl Fn(&'a Row) -> &'a BTreeMap<String, String>) -> Self {
        let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
        for map in self.rows.iter().map(get) {
            for (key, value) in map {
                maps.keys().append_value(key);
                maps.values().append_value(value);
            }
            maps.append(true).expect("every key has a value");
        }
        self.push(name, maps.finish(), false)
    }

    pub fn finish(self) -> RecordBatch {
        RecordBatch::try_from_iter_with_nullable(self.columns).expect("every column has a value for each row")
    }

    fn push(mut self, name: &'static str, column: impl Array + 'static, nullable: bool) -> Self {
        self.columns.push((name, Arc::new(column), nullable));
        self
    }
}

/// Finds a table's columns by name, so that unknown ones are ignored.
pub(crate) struct Columns<'a>(pub &'a RecordBatch);

impl<'a> Columns<'a> {
    pub fn rows<Row>(&self, row: impl Fn(usize) -> Result<Row, String>) -> Result<Vec<Row>, String> {
        let mut rows = Vec::with_capacity(self.0.num_rows());
        for index in 0..self.0.num_rows() {
            rows.push(row(index)?);
        }
        Ok(rows)
    }

    pub fn int(&self, name: &str) -> Result<&'a [i64], String> {
        Ok(self.required::<Int64Array>(name)?.values())
    }

    /// A column that is absent reads as all null.
    pub fn optional(&self, name: &str) -> Result<impl Fn(usize) -> Option<i64> + use<'a>, String> {
        let column = self.0.column_by_name(name).map(|_| self.typed::<Int64Array>(name)).transpose()?;
        let column = column.filter(|column| column.null_count() < column.len());
        Ok(move |row| column.filter(|column| column.is_valid(row)).map(|column| column.value(row)))
    }

    pub fn text(&self, name: &str) -> Result<impl Fn(usize) -> String + use<'a>, String> {
        let column = self.required::<StringArray>(name)?;
        Ok(|row| column.value(row).to_owned())
    }

    /// A column that is absent, or a null in it, reads as empty.
    pub fn optional_text(&self, name: &str) -> Result<impl Fn(usize) -> String + use<'a>, String> {
        let column = self.0.column_by_name(name).map(|_| self.typed::<StringArray>(name)).transpose()?;
        Ok(move |row| column.filter(|it| it.is_valid(row)).map_or_else(String::new, |it| it.value(row).to_owned()))
    }

    /// A text column that holds the names of an enum's variants.
    pub fn named<T>(
        &self,
        name: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<impl Fn(usize) -> Result<T, String> + use<'a, T>, String> {
        let column = self.required::<StringArray>(name)?;
        Ok(move |row| parse(column.value(row)).ok_or_else(|| format!("unknown {name} {:?}", column.value(row))))
    }

    pub fn map(&self, name: &str) -> Result<impl Fn(usize) -> BTreeMap<String, String> + use<'a>, String> {
        self.required::<MapArray>(name)?;
        self.optional_map(name)
    }

    /// A column that is absent reads as empty.
    pub fn optional_map(&self, name: &str) -> Result<impl Fn(usize) -> BTreeMap<String, String> + use<'a>, String> {
        let texts = |array: &'a ArrayRef| array.as_any().downcast_ref::<StringArray>().ok_or_else(|| mistyped(name));
        let parts = match self.0.column_by_name(name).map(|_| self.typed::<MapArray>(name)).transpose()? {
            Some(column) => Some((texts(column.keys())?, texts(column.values())?, column.value_offsets())),
            None => None,
        };
        Ok(move |row: usize| {
            let Some((keys, values, offsets)) = parts else { return BTreeMap::new() };
            let entries = offsets[row] as usize..offsets[row + 1] as usize;
            entries.map(|entry| (keys.value(entry).to_owned(), values.value(entry).to_owned())).collect()
        })
    }

    fn required<T: Array + 'static>(&self, name: &str) -> Result<&'a T, String> {
        let column = self.typed::<T>(name)?;
        if column.null_count() == 0 { Ok(column) } else { Err(format!("column {name} has nulls")) }
    }

    fn typed<T: 'static>(&self, name: &str) -> Result<&'a T, String> {
        let column = self.0.column_by_name(name).ok_or_else(|| format!("column {name} is missing"))?;
        column.as_any().downcast_ref().ok_or_else(|| mistyped(name))
    }
}

fn mistyped(name: &str) -> String {
    format!("column {name} has the wrong type")
}

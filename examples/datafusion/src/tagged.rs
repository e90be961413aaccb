//! Wraps each node of a finished plan, so that its work runs under its tag and its rows are counted.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use ascribe_tags::Tag;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable};
use futures::{StreamExt, stream};

use crate::tasks::scope;

type Plan = Arc<dyn ExecutionPlan>;

const NAME_LENGTH: usize = 100;

pub fn tag_plan(node: Plan, parent: Tag) -> Result<Plan> {
    tag_node(node, parent, "")
}

/// `place` keeps apart the inputs of one node, which may have the same description.
fn tag_node(node: Plan, parent: Tag, place: &str) -> Result<Plan> {
    let description = displayable(node.as_ref()).one_line().to_string();
    let name: String = description.trim().chars().take(NAME_LENGTH).chain(place.chars()).collect();
    let tag = parent.define("operator", &name);
    let inputs = node.children();
    let place = |index: usize| if inputs.len() > 1 { format!(" (input {})", index + 1) } else { String::new() };
    let tagged = inputs.iter().enumerate().map(|(index, &input)| tag_node(input.clone(), tag, &place(index)));
    let tagged = tagged.collect::<Result<Vec<_>>>()?;
    let node = if tagged.is_empty() { node } else { node.with_new_children(tagged)? };
    Ok(Arc::new(Tagged { node, tag }))
}

#[derive(Debug)]
struct Tagged {
    node: Plan,
    tag: Tag,
}

impl DisplayAs for Tagged {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        self.node.fmt_as(format, out)
    }
}

impl ExecutionPlan for Tagged {
    fn name(&self) -> &str {
        self.node.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.node.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.node.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { node: self.node.clone().with_new_children(children)?, tag: self.tag }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let tag = self.tag;
        let mut batches = scope(tag, || self.node.execute(partition, context))?;
        let schema = batches.schema();
        let counted = stream::poll_fn(move |context| {
            let next = scope(tag, || batches.poll_next_unpin(context));
            if let Poll::Ready(Some(Ok(batch))) = &next {
                tag.count_rows(batch.num_rows() as u64);
            }
            next
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, counted)))
    }
}

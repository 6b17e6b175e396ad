//! The Semi-NCA algorithm, with no recursion. It works on the numbers of a depth-first search.

use super::graph::{Graph, NONE};
use crate::objects::Link;

pub struct Dominators {
    /// The objects that the root reaches. Each comes after its dominator.
    pub order: Vec<u32>,
    /// By object. It is `NONE` for the root and for garbage.
    pub of: Vec<u32>,
}

impl Dominators {
    pub fn new(graph: &Graph) -> Self {
        let (order, mut numbers, parents) = search(graph);
        let semis = semidominators(&Predecessors::new(graph, &order, &numbers), &parents);
        let mut dominators = parents;
        for node in 1..order.len() {
            let mut above = dominators[node];
            while above > semis[node] {
                above = dominators[above as usize];
            }
            dominators[node] = above;
        }
        for (&object, &dominator) in order.iter().zip(&dominators) {
            numbers[object as usize] = order[dominator as usize];
        }
        numbers[graph.root() as usize] = NONE;
        Self { order, of: numbers }
    }

    /// By object, a range that holds the start of the range of each object that it dominates.
    pub fn spans(&self) -> Vec<[u32; 2]> {
        let mut spans = vec![[0, 1]; self.of.len()];
        for &object in self.order[1..].iter().rev() {
            spans[self.of[object as usize] as usize][1] += spans[object as usize][1];
        }
        // The end is a size until its object's turn, and then where its next child begins.
        spans[self.order[0] as usize] = [0, 1];
        for &object in &self.order[1..] {
            let (size, above) =
                (spans[object as usize][1], &mut spans[self.of[object as usize] as usize][1]);
            let start = std::mem::replace(above, *above + size);
            spans[object as usize] = [start, start + 1];
        }
        spans
    }
}

/// The objects by number, the numbers by object, and each number's parent.
fn search(graph: &Graph) -> (Vec<u32>, Vec<u32>, Vec<u32>) {
    let (mut order, mut numbers, mut parents) =
        (vec![graph.root()], vec![NONE; graph.objects.len()], vec![0]);
    numbers[graph.root() as usize] = 0;
    let span = |object| graph.span(object).start as u32..graph.span(object).end as u32;
    let mut path = vec![(0, span(graph.root()))];
    while let Some((parent, rest)) = path.last_mut() {
        let mut references = rest.by_ref().map(|index| graph.references[index as usize]);
        let Some((_, next)) = references
            .find(|&(label, to)| label.link() != Link::Weak && numbers[to as usize] == NONE)
        else {
            path.pop();
            continue;
        };
        let number = order.len() as u32;
        numbers[next as usize] = number;
        order.push(next);
        parents.push(*parent);
        path.push((number, span(next)));
    }
    (order, numbers, parents)
}

struct Predecessors {
    starts: Vec<u32>,
    all: Vec<u32>,
}

impl Predecessors {
    fn new(graph: &Graph, order: &[u32], numbers: &[u32]) -> Self {
        let mut starts = vec![0_u32; order.len() + 1];
        let each = |visit: &mut dyn FnMut(u32, usize)| {
            let live = (0..).zip(numbers).filter(|&(_, &number)| number != NONE);
            live.for_each(|(object, &from)| {
                graph.strong(object).for_each(|(_, to)| visit(from, numbers[to as usize] as usize))
            });
        };
        each(&mut |_, to| starts[to] += 1);
        let mut sum = 0;
        for start in &mut starts {
            sum += *start;
            *start = sum;
        }
        let mut all = vec![0; sum as usize];
        each(&mut |from, to| {
            starts[to] -= 1;
            all[starts[to] as usize] = from;
        });
        Self { starts, all }
    }
}

fn semidominators(predecessors: &Predecessors, parents: &[u32]) -> Vec<u32> {
    let mut semis: Vec<u32> = (0..parents.len() as u32).collect();
    // A forest of the nodes that are done, and the least semidominator on the way up from each.
    let (mut ancestors, mut least, mut path) = (parents.to_vec(), semis.clone(), Vec::new());
    for node in (1..parents.len()).rev() {
        let span = predecessors.starts[node] as usize..predecessors.starts[node + 1] as usize;
        for &from in &predecessors.all[span] {
            let mut at = from as usize;
            while at > node && ancestors[at] as usize > node {
                path.push(at as u32);
                at = ancestors[at] as usize;
            }
            while let Some(below) = path.pop().map(|it| it as usize) {
                (least[below], ancestors[below]) = (least[below].min(least[at]), ancestors[at]);
                at = below;
            }
            semis[node] = semis[node].min(least[from as usize]);
        }
        least[node] = semis[node];
    }
    semis
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::objects::{Kind, Label, Listener, Object};

    fn reached(graph: &Graph, without: u32) -> Vec<bool> {
        let (mut seen, mut waiting) = (vec![false; graph.objects.len()], vec![graph.root()]);
        while let Some(object) = waiting.pop() {
            if object != without && !std::mem::replace(&mut seen[object as usize], true) {
                waiting.extend(graph.strong(object).map(|(_, to)| to));
            }
        }
        seen
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_object_dominates_what_is_lost_without_it(
            lists in prop::collection::vec(prop::collection::vec((any::<u32>(), 0..8), 0..4), 1..40),
        ) {
            let (mut graph, count) = (Graph::default(), lists.len() as u32);
            for list in lists {
                graph.object(Object { kind: Kind::Root, bytes: 1, detail: 0, count: 0 });
                for (to, chance) in list {
                    let link = if chance == 0 { Link::Weak } else { Link::Entry };
                    graph.reference(Label::new(link, 0), to % count);
                }
            }
            let (dominators, live) = (Dominators::new(&graph), reached(&graph, NONE));
            let spans = dominators.spans();
            prop_assert_eq!(dominators.order.len(), live.iter().filter(|&&it| it).count());
            for &holder in &dominators.order {
                let (left, [start, end]) = (reached(&graph, holder), spans[holder as usize]);
                for &object in &dominators.order {
                    let above = |&it: &u32| Some(dominators.of[it as usize]).filter(|&it| it != NONE);
                    let is_held = std::iter::successors(Some(object), above).any(|it| it == holder);
                    prop_assert_eq!(is_held, !left[object as usize]);
                    prop_assert_eq!(is_held, (start..end).contains(&spans[object as usize][0]));
                }
            }
        }
    }
}

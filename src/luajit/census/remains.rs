//! The names of functions that were loaded unseen, as far as their VM still tells them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::count::Census;
use super::shape::Image;
use crate::luajit::definitions::Definitions;
use crate::luajit::heap::Callee;
use crate::luajit::layout::kind;

impl Census {
    pub fn definitions(&self, memory: &impl Image) -> Definitions {
        let heap = self.shape.heap(memory);
        let proto_of = |function| match heap.callee(function)? {
            Callee::Lua { proto } => self.index.number_of(proto).map(|_| heap.proto(proto)),
            _ => None,
        };
        let (mut protos, mut nested) = (Vec::new(), FxHashSet::default());
        // It is `None` where they disagree.
        let mut variables = FxHashMap::<u64, Option<Vec<u8>>>::default();
        self.index.each(|object| {
            if heap.is(object, kind::PROTO) {
                protos.push(object);
                let constants = (0..=1 << 16).map_while(|index| heap.proto(object).constant(index));
                nested.extend(constants.filter(|&it| heap.is(it, kind::PROTO)));
            }
            // A module's chunk is soon collected. Its local functions then have their names only
            // from the others that use them. A wrapper's variable would name many.
            let user = heap.is(object, kind::FUNCTION).then(|| proto_of(object)).flatten();
            let Some(user) = user.filter(|it| !it.has_many_closures()) else { return };
            let count = memory.u8(object + heap.layout.objects.kind + 2).unwrap_or(0);
            for (index, (at, length)) in
                (0..count.into()).map_while(|it| Some((it, user.upvalue_name(it)?)))
            {
                let function = heap
                    .upvalue(object, index.into())
                    .and_then(|it| heap.value(it, kind::FUNCTION));
                let used = function
                    .and_then(proto_of)
                    .filter(|it| it.chunk() == user.chunk() && !it.has_many_closures());
                let mut name = vec![0; length];
                if let Some((used, ())) = used.zip(memory.read(at, &mut name)) {
                    variables
                        .entry(used.address)
                        .or_insert_with(|| Some(name.clone()))
                        .take_if(|it| *it != name);
                }
            }
        });
        let mut definitions = Definitions::default();
        for proto in
            protos.into_iter().filter(|it| !nested.contains(it) && !heap.proto(*it).is_builtin())
        {
            definitions.add_as(heap.proto(proto), variables.remove(&proto).flatten());
        }
        definitions
    }
}

//! A limit on what one evaluation may cost. The interpreter has none, so the rule is rewritten to pay as it goes.
//!
//! Only loops repeat work, and only variables repeat data. So each loop pays for its rounds before it begins, and each
//! use of a variable for the size of what it reads. A unit is one operation, one value or 16 bytes.

use std::{
    collections::HashMap,
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use cel::{
    Context, ExecutionError, FunctionContext, IdedExpr,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
        types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};
use regex::{Regex, RegexBuilder};

const LIMIT: usize = 250_000;
const BYTES_PER_UNIT: usize = 16;
/// The size up to which a pattern is compiled, what that costs, and the price of each unit of text that it searches.
const PATTERNS: [(usize, usize, usize); 2] = [(64 << 10, 1000, 1), (10 << 20, 60_000, 100)];

/// No rule can spell these names.
const PAY: &str = "@pay";
const MATCHES: &str = "@matches";

/// A rule has passed the limit, and was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooCostly;

impl fmt::Display for TooCostly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "is over the limit of {LIMIT} on the cost of a rule; give it fewer loops, or less to read")
    }
}

/// `rule`, with its payments.
pub(super) fn metered(mut rule: IdedExpr, variables: &[&str]) -> IdedExpr {
    meter(&mut rule, variables);
    rule
}

/// Gives what one evaluation of `node` costs besides its payments.
fn meter(node: &mut IdedExpr, variables: &[&str]) -> usize {
    if reads(node, variables) {
        pay(node, 0);
        return 1;
    }
    let all = |nodes: &mut [IdedExpr]| {
        nodes.iter_mut().map(|expression| meter(expression, variables)).sum::<usize>()
    };
    let below = match &mut node.expr {
        Expr::Literal(literal) => size(literal.to_val().as_ref()),
        Expr::List(list) => all(&mut list.elements),
        Expr::Select(select) if select.test && reads(&select.operand, variables) => 0,
        Expr::Select(select) => meter(&mut select.operand, variables),
        Expr::Map(map) => (map.entries.iter_mut())
            .map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(it) => meter(&mut it.key, variables) + meter(&mut it.value, variables),
                EntryExpr::StructField(it) => meter(&mut it.value, variables),
            })
            .sum(),
        Expr::Call(call) => {
            if call.func_name == "matches" {
                MATCHES.clone_into(&mut call.func_name);
                call.args.splice(..0, call.target.take().map(|it| *it));
            }
            let operands = call.target.iter_mut().map(|expression| &mut **expression).chain(&mut call.args);
            // Counting a list copies nothing, and loops often do it.
            let is_count = call.func_name == "size";
            let operands = operands.filter(|expression| !(is_count && reads(expression, variables)));
            operands.map(|expression| meter(expression, variables)).sum()
        }
        Expr::Comprehension(each) => {
            let range = meter(&mut each.iter_range, variables);
            let inner = [variables, &[each.iter_var.as_str()]].concat();
            let round = meter(&mut each.loop_cond, &inner) + meter(&mut each.loop_step, &inner);
            pay(&mut each.iter_range, round);
            range
        }
        // The interpreter refuses a struct before it looks at the fields.
        Expr::Ident(_) | Expr::Struct(_) | Expr::Unspecified => 0,
    };
    below + 1
}

/// Whether `node` is a variable, or a fixed path into one.
fn reads(node: &IdedExpr, variables: &[&str]) -> bool {
    match &node.expr {
        Expr::Ident(name) => variables.contains(&name.trim_start_matches('.')),
        Expr::Select(select) => !select.test && reads(&select.operand, variables),
        Expr::Call(CallExpr { func_name, args, .. })
            if [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT].contains(&&**func_name) =>
        {
            matches!(&**args, [of, key] if matches!(key.expr, Expr::Literal(_)) && reads(of, variables))
        }
        _ => false,
    }
}

/// Has `node` pay for the size of its value, and `per_item` for each of its items.
fn pay(node: &mut IdedExpr, per_item: usize) {
    let (id, price) = (node.id, LiteralValue::Int(i64::try_from(per_item).unwrap_or(i64::MAX).into()));
    let args = vec![std::mem::take(node), IdedExpr { id, expr: Expr::Literal(price) }];
    node.expr = Expr::Call(CallExpr { func_name: PAY.to_owned(), target: None, args });
}

fn size(value: &dyn Val) -> usize {
    let below = if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(&**value)).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, size)
    } else {
        let text = value.downcast_ref::<CelString>().map(|it| it.inner().len());
        text.or(value.downcast_ref::<CelBytes>().map(|it| it.inner().len())).unwrap_or(0) / BYTES_PER_UNIT
    };
    below + 1
}

type Outcome<'context, 'call> = Result<CowVal<'context, 'call>, ExecutionError>;
type Function = Box<dyn for<'a, 'b> Fn(&mut FunctionContext<'a, 'b>) -> Outcome<'a, 'b> + Send + Sync>;

/// What one evaluation has spent.
#[derive(Default)]
pub(super) struct Budget {
    spent: AtomicUsize,
    /// Each with its price for a unit of text.
    patterns: Mutex<HashMap<String, (Regex, usize)>>,
}

impl Budget {
    /// Gives `context` the functions that a [`metered`] rule calls.
    pub(super) fn install(context: &mut Context<'_, '_>) -> Arc<Self> {
        let budget = Arc::<Self>::default();
        let (paying, matching) = (budget.clone(), budget.clone());
        let functions: [(_, Function); 2] = [
            (PAY, Box::new(move |call| paying.pay(call))),
            (MATCHES, Box::new(move |call| matching.matches(call))),
        ];
        for (name, function) in functions {
            // It fails only for a name that CEL has too.
            let _ = context.add_function(name, function);
        }
        budget
    }

    /// A rule can absorb errors, as in `a || true`, so its result does not show this.
    pub(super) fn check(&self) -> Result<(), TooCostly> {
        if self.spent.load(Relaxed) > LIMIT { Err(TooCostly) } else { Ok(()) }
    }

    fn spend(&self, cost: usize) -> Result<(), ExecutionError> {
        self.spent.fetch_add(cost.min(LIMIT + 1), Relaxed);
        self.check().map_err(|_| ExecutionError::function_error(PAY, ""))
    }

    fn pay<'a, 'b>(&self, call: &mut FunctionContext<'a, 'b>) -> Outcome<'a, 'b> {
        // Sizing is work too.
        self.spend(0)?;
        let count = |int: &CelInt| usize::try_from(*int.inner()).unwrap_or_default();
        let price = call.args[1].downcast_ref::<CelInt>().map_or(0, count);
        let value = call.args.swap_remove(0);
        let items = value.as_sizer().filter(|_| price > 0).map_or(0, |sizer| count(&sizer.size()));
        self.spend(size(value.as_ref()) + items * price).map(|()| value)
    }

    fn matches<'a, 'b>(&self, call: &mut FunctionContext<'a, 'b>) -> Outcome<'a, 'b> {
        let texts: Vec<_> = call
            .args
            .iter()
            .map(|argument| argument.downcast_ref::<CelString>().map(CelString::inner))
            .collect();
        let [Some(text), Some(pattern)] = *texts else { return Err(call.error("it takes two strings")) };
        let mut known = self.patterns.lock().map_err(|error| call.error(error))?;
        for (most, cost, price) in PATTERNS {
            if !known.contains_key(pattern) {
                self.spend(cost + pattern.len())?;
                let compiled = RegexBuilder::new(pattern).size_limit(most).build();
                known.extend(compiled.map(|regex| (pattern.to_owned(), (regex, price))));
            }
        }
        let (regex, price) = known.get(pattern).ok_or_else(|| call.error("the pattern is not valid"))?;
        self.spend(price * (text.len() / BYTES_PER_UNIT))?;
        Ok(CowVal::owned(CelBool::from(regex.is_match(text))))
    }
}

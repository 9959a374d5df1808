//! Has a draw use a seeded generator that was in scope, in the place of the global one.

use itertools::Itertools;

use super::Attempt;
use super::edit::Edit;
use super::frame::{Frame, hand_down};
use super::syntax::Syntax;
use crate::judge::Remedy;

/// torch's functions that take a `generator` and make a tensor on the `device` that they are given.
const TORCH_FACTORIES: [&str; 4] = ["rand", "randn", "randint", "randperm"];
/// Those that take one and follow their input.
const TORCH_OTHERS: &str = "normal bernoulli multinomial poisson normal_ uniform_ random_ bernoulli_ \
    exponential_ cauchy_ geometric_ log_normal_ trunc_normal_";

pub fn pass(remedy: &Remedy, frames: &[Frame], helpers: usize) -> Attempt {
    let blamed = *frames.get(helpers).ok_or("the line that calls the helper cannot be read")?;
    let held = |(place, frame): (usize, &Frame)| Some((place, frame.generator()?));
    let holder = frames.iter().enumerate().skip(helpers).find_map(held);
    let (place, (expression, generator)) =
        holder.ok_or_else(|| blamed.cannot("has no seeded generator in scope"))?;
    let is_torch = generator.starts_with("torch");
    let parameter = if is_torch { "generator" } else { "rng" };
    let way = &frames[helpers..=place];
    // A generator of numpy's cannot be left out, so a function could not keep its other callers.
    let mut edits = match is_torch || way.len() == 1 {
        true => hand_down(way, parameter, "None", &expression)?,
        false => return Err(blamed.cannot("has no seeded generator in scope")),
    };
    let name = if edits.is_empty() { &expression } else { parameter };
    let call = blamed.call()?;
    let own = match helpers.checked_sub(1).map(|helper| frames[helper]) {
        Some(helper) => {
            let parameter = helper.parameter_named("gen").or(helper.parameter_named("rng"));
            parameter.and_then(|it| Edit::set_argument(call, it, name)).map(|edit| vec![edit])
        }
        None if is_torch => {
            let device_of = |name: &str| name.rsplit(' ').next().map(str::to_owned);
            let is_elsewhere = device_of(&generator) != device_of(&remedy.generator);
            let is_optional = way.len() > 1
                || blamed.parameter_named(name).is_some_and(|it| it.default.is_some());
            let device = match is_optional {
                true => format!("{name}.device if {name} else None"),
                false => format!("{name}.device"),
            };
            torch_draw(call, name, is_elsewhere.then_some(&device))
        }
        None => method_draw(call, name, generator == "numpy Generator"),
    };
    edits.extend(own.ok_or_else(|| blamed.cannot("draws by a function that takes no generator"))?);
    Ok(edits)
}

/// A generator draws only on its own device, so if that is `elsewhere` the noise is moved afterwards.
fn torch_draw(call: Syntax, generator: &str, elsewhere: Option<&str>) -> Option<Vec<Edit>> {
    let (name, keyword) = (call.callee(), format!("generator={generator}"));
    let with_keyword = || match call.keyword("generator") {
        Some(value) => Some(Edit::replace(value, generator)),
        None => Edit::add_argument(call, &keyword),
    };
    if let Some(fill) =
        [("randn_like", "normal_"), ("rand_like", "uniform_")].iter().find(|it| it.0 == name)
    {
        // These take a generator only in torch's latest releases.
        let function = call.field("function")?.field("attribute")?;
        let mut edits = vec![Edit::replace(function, "empty_like")];
        let mut filled = format!(".{}({keyword})", fill.1);
        if let Some(elsewhere) = elsewhere {
            let device = call.keyword("device").map(|device| device.text().to_owned());
            let of_input =
                || Some(format!("{}.device", call.positional_arguments().next()?.text()));
            filled += &format!(".to({})", device.or_else(of_input)?);
            edits.push(on_device(call, elsewhere)?);
        }
        edits.push(Edit::append(call, filled));
        return Some(edits);
    }
    if TORCH_FACTORIES.contains(&name)
        && let Some(elsewhere) = elsewhere
    {
        let device = call.keyword("device").map_or("\"cpu\"", Syntax::text);
        let moved = Edit::append(call, format!(".to({device})"));
        return Some(vec![on_device(call, elsewhere)?, with_keyword()?, moved]);
    }
    let takes_one = TORCH_FACTORIES.contains(&name) || TORCH_OTHERS.split(' ').contains(name);
    Some(vec![with_keyword().filter(|_| takes_one)?])
}

fn on_device(call: Syntax, device: &str) -> Option<Edit> {
    match call.keyword("device") {
        Some(value) => Some(Edit::replace(value, device)),
        None => Edit::add_argument(call, &format!("device={device}")),
    }
}

/// Makes a function of `numpy.random` or of `random` a method. numpy's `Generator` has `new_names`.
fn method_draw(call: Syntax, generator: &str, has_new_names: bool) -> Option<Vec<Edit>> {
    let function = call.field("function")?;
    let is_of_module = function.field("object")?.text().rsplit('.').next() == Some("random");
    let (method, takes_shape) = match call.callee() {
        "rand" if has_new_names => ("random", true),
        "randn" if has_new_names => ("standard_normal", true),
        "randint" if has_new_names => ("integers", false),
        "random_sample" | "ranf" | "sample" if has_new_names => ("random", false),
        name => (name, false),
    };
    let mut edits = vec![Edit::replace(function, format!("{generator}.{method}"))];
    let arguments = call.field("arguments")?;
    match arguments.children().collect_vec()[..] {
        _ if !takes_shape => {}
        [only] if only.kind() == "list_splat" => edits.push(Edit::replace(only, &only.text()[1..])),
        [first, .., last] => edits.extend([Edit::prepend(first, "("), Edit::append(last, ")")]),
        _ => {}
    }
    is_of_module.then_some(edits)
}

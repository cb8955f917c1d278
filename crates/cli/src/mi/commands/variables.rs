//! `-var-*`.

use std::ops::Range;

use scry_debugger_core::Language;

use super::Handler::Own;
use super::{Channel, Fields, PrintValues, Request, Table};
use crate::app::App;
use crate::error::Result;
use crate::mi::variables::{Anchor, Format, Variable};

pub(super) const COMMANDS: Table = &[
    ("var-assign", Own(assign)),
    ("var-create", Own(create)),
    ("var-delete", Own(delete)),
    ("var-evaluate-expression", Own(evaluate)),
    ("var-info-expression", Own(|channel, _, request| inspect(channel, request, expression))),
    (
        "var-info-num-children",
        Own(|channel, _, request| {
            inspect(channel, request, |each| Ok(Fields::new().text("numchild", each.look.child_count)))
        }),
    ),
    ("var-info-path-expression", Own(|channel, _, request| inspect(channel, request, path))),
    (
        "var-info-type",
        Own(|channel, _, request| {
            inspect(channel, request, |each| Ok(Fields::new().text("type", &each.look.type_name)))
        }),
    ),
    ("var-list-children", Own(list_children)),
    ("var-set-format", Own(set_format)),
    ("var-set-frozen", Own(set_frozen)),
    ("var-set-update-range", Own(set_update_range)),
    ("var-set-visualizer", Own(set_visualizer)),
    ("var-show-attributes", Own(|channel, _, request| inspect(channel, request, attributes))),
    (
        "var-show-format",
        Own(|channel, _, request| {
            inspect(channel, request, |each| Ok(Fields::new().text("format", each.format.name)))
        }),
    ),
    ("var-update", Own(update)),
];

fn name(request: &mut Request) -> Result<String> {
    request.required("name")
}

fn inspect(
    channel: &Channel,
    request: &mut Request,
    answer: fn(&Variable) -> Result<Fields>,
) -> Result<Fields> {
    answer(channel.variables.borrow().get(&name(request)?)?)
}

fn expression(variable: &Variable) -> Result<Fields> {
    let language = match variable.language {
        Language::Cpp => "C++",
        Language::Rust => "Rust",
        _ => "C",
    };
    Ok(Fields::new().text("lang", language).text("exp", &variable.label))
}

fn path(variable: &Variable) -> Result<Fields> {
    let path = variable
        .path
        .as_ref()
        .ok_or_else(|| failure!("Invalid variable object (child of a dynamic varobj)"))?;
    Ok(Fields::new().text("path_expr", path))
}

fn attributes(variable: &Variable) -> Result<Fields> {
    Ok(Fields::new().text("attr", if variable.is_editable() { "editable" } else { "noneditable" }))
}

fn create(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let [name, frame, expression] = &request.rest()?[..] else {
        bail!("-var-create: Usage: NAME FRAME EXPRESSION.")
    };
    let anchor = match frame.as_str() {
        "*" => Anchor::Selected,
        "@" => Anchor::Floating,
        address => Anchor::Address(app.address(address)?),
    };
    if name != "-" && !name.starts_with(char::is_alphabetic) {
        bail!("-var-create: name of object must begin with a letter");
    }
    channel.variables.borrow_mut().create(
        app,
        Some(name).filter(|name| *name != "-").cloned(),
        anchor,
        expression,
    )
}

fn delete(channel: &Channel, _: &mut App, request: &mut Request) -> Result<Fields> {
    let only_children = request.flag("-c")?;
    Ok(Fields::new().text("ndeleted", channel.variables.borrow_mut().delete(&name(request)?, only_children)?))
}

/// Two bounds, of which a negative one means all.
fn range(request: &mut Request) -> Result<Option<Range<u64>>> {
    let mut bound = || request.optional::<i64>().map(|bound| bound.and_then(|bound| bound.try_into().ok()));
    Ok(bound()?.zip(bound()?).map(|(from, to)| from..to))
}

fn list_children(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let values = request.take(PrintValues::named)?.unwrap_or(PrintValues::None);
    channel.variables.borrow_mut().list_children(app, &name(request)?, range(request)?, values)
}

fn update(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let values = request.take(PrintValues::named)?.unwrap_or(PrintValues::None);
    Ok(Fields::new().tuples(
        "changelist",
        "",
        channel.variables.borrow_mut().update(app, &name(request)?, values)?,
    ))
}

fn evaluate(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let format =
        if request.flag("-f")? { Some(Format::named(&request.required::<String>("format")?)?) } else { None };
    let (name, variables) = (name(request)?, channel.variables.borrow());
    let value = match format {
        Some(format) => variables.text_as(app, &name, format)?,
        None => variables.get(&name)?.look.text.clone(),
    };
    Ok(Fields::new().text("value", value))
}

fn assign(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (name, expression) = (name(request)?, request.required::<String>("expression")?);
    Ok(Fields::new().text("value", channel.variables.borrow_mut().assign(app, &name, &expression)?))
}

fn set_format(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (name, format) = (name(request)?, Format::named(&request.required::<String>("format")?)?);
    let variables = &mut *channel.variables.borrow_mut();
    let text = variables.text_as(app, &name, format)?;
    let variable = variables.get_mut(&name)?;
    (variable.format, variable.look.text) = (format, text.clone());
    Ok(Fields::new().text("format", format.name).text("value", text))
}

fn set_frozen(channel: &Channel, _: &mut App, request: &mut Request) -> Result<Fields> {
    let name = name(request)?;
    channel.variables.borrow_mut().get_mut(&name)?.is_frozen = request.required::<u8>("flag")? != 0;
    Ok(Fields::new())
}

fn set_update_range(channel: &Channel, _: &mut App, request: &mut Request) -> Result<Fields> {
    let name = name(request)?;
    channel.variables.borrow_mut().get_mut(&name)?.update_range = range(request)?;
    Ok(Fields::new())
}

/// `None` shows an object as it is laid out. Any other visualizer is the built-in view.
fn set_visualizer(channel: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (name, visualizer) = (name(request)?, request.required::<String>("visualizer")?);
    channel.variables.borrow_mut().set_raw(app, &name, visualizer == "None")?;
    Ok(Fields::new())
}

//! Functions that the evaluator knows by itself: GDB's `$_` functions, and libc's common ones.

use scry_symbols::Type;

use super::Checker;
use crate::error::bail;
use crate::ir::Node;
use crate::syntax::ast::{Expr, TypeOrExpr};
use crate::syntax::{self, Dialect, NameClass};
use crate::types::{self, TypeExt};
use crate::value::compare::compare_text;
use crate::value::text::{End, Units};
use crate::{Context, Error, FormatOptions, Result, Style, Value, format_value};

/// The types of functions that programs seldom have debug information for.
const PROTOTYPES: &[(&str, &str)] = &[
    ("int (const char *, ...)", "printf"),
    ("int (void *, const char *, ...)", "fprintf"),
    ("int (char *, const char *, ...)", "sprintf sscanf"),
    ("int (char *, unsigned long, const char *, ...)", "snprintf"),
    ("int (const char *)", "puts atoi unsetenv chdir system unlink"),
    ("int (const char *, int, ...)", "open"),
    ("int (const char *, const char *)", "strcmp strcasecmp strcoll rename"),
    ("int (const char *, const char *, unsigned long)", "strncmp strncasecmp"),
    ("int (const char *, const char *, int)", "setenv"),
    ("int (const void *, const void *, unsigned long)", "memcmp"),
    ("int (void *)", "fflush fclose fileno dlclose"),
    ("int (void *)", "pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock"),
    ("int (const char *, void *)", "fputs"),
    ("int (int, const char *, ...)", "dprintf"),
    ("int (const char *, int)", "access creat"),
    ("int (int)", "isalnum islower isprint isupper isxdigit malloc_trim"),
    ("unsigned int (unsigned int)", "alarm htonl ntohl"),
    ("unsigned short (unsigned short)", "htons ntohs"),
    ("long (int, long, int)", "lseek"),
    ("long long (const char *)", "atoll"),
    ("long long (const char *, char **, int)", "strtoll"),
    ("unsigned long long (const char *, char **, int)", "strtoull"),
    ("unsigned long (void *, unsigned long, unsigned long, void *)", "fread fwrite"),
    ("char *(char *, unsigned long)", "getcwd strndup"),
    ("char *(void)", "dlerror"),
    ("void *(void *, const char *)", "dlsym"),
    ("void (void *, unsigned long, unsigned long, void *)", "qsort"),
    ("void (const char *)", "perror"),
    ("int (void)", "getpid getppid gettid getuid geteuid rand fork"),
    ("int (int)", "abs close dup isatty putchar raise sleep usleep tolower toupper isalpha isdigit isspace"),
    ("int (int, int)", "dup2 kill"),
    ("long (long)", "labs"),
    ("long (const char *)", "atol"),
    ("long (const char *, char **, int)", "strtol"),
    ("long (int, void *, unsigned long)", "read write"),
    ("long (void *)", "time ftell"),
    ("unsigned long (void)", "pthread_self"),
    ("unsigned long (const void *)", "strlen wcslen malloc_usable_size"),
    ("unsigned long (const char *, unsigned long)", "strnlen"),
    ("unsigned long (const char *, const char *)", "strspn strcspn"),
    ("unsigned long (const char *, char **, int)", "strtoul"),
    (
        "double (double)",
        "sqrt cbrt exp exp2 log log2 log10 sin cos tan asin acos atan fabs floor ceil round trunc",
    ),
    ("double (double, double)", "pow fmod atan2 hypot fmin fmax"),
    ("float (float)", "sqrtf expf logf sinf cosf fabsf floorf ceilf"),
    ("double (const char *)", "atof"),
    ("double (const char *, char **)", "strtod"),
    ("char *(int)", "strerror strsignal"),
    ("char *(const char *)", "getenv strdup"),
    ("char *(const char *, int)", "strchr strrchr"),
    ("char *(const char *, const char *)", "strstr strcpy strcat strpbrk"),
    ("char *(char *, const char *, unsigned long)", "strncpy strncat"),
    ("void *(unsigned long)", "malloc"),
    ("void *(unsigned long, unsigned long)", "calloc"),
    ("void *(void *, unsigned long)", "realloc"),
    ("void *(void *, int, unsigned long)", "memset memchr"),
    ("void *(void *, const void *, unsigned long)", "memcpy memmove"),
    ("void *(const char *, const char *)", "fopen"),
    ("void *(const char *, int)", "dlopen"),
    ("int *(void)", "__errno_location"),
    ("void (void *)", "free"),
    ("void (int)", "exit _exit"),
    ("void (void)", "abort malloc_stats"),
];

/// The difference of the first units that differ among the first `limit`, as glibc gives it.
fn compare_c_strings(cx: &mut dyn Context, a: &Value, b: &Value, limit: Option<u64>) -> Result<i64> {
    let mut read = |value| match limit {
        Some(limit) => Units::of(cx, value, limit),
        None => Units::whole(cx, value),
    };
    let (a, b) = (read(a)?, read(b)?);
    if let (End::Failed(error), _) | (_, End::Failed(error)) = (a.end, b.end) {
        return Err(error);
    }
    let pairs = a.units.into_iter().chain([0]).zip(b.units.into_iter().chain([0]));
    Ok(pairs.map(|(a, b)| i64::from(a) - i64::from(b)).find(|&difference| difference != 0).unwrap_or(0))
}

fn matches_start(pattern: &str, text: &str) -> Result<bool> {
    let regex = regex_lite::Regex::new(pattern)
        .map_err(|error| Error::new(format!("Invalid regular expression: {error}")))?;
    Ok(regex.find(text).is_some_and(|found| found.start() == 0))
}

/// Whether the function that is so many frames out, or `any` up to there, has the name in `operands`.
fn has_caller(cx: &mut dyn Context, operands: &[Value], any: bool, by_pattern: bool) -> Result<bool> {
    let wanted = operands[0].to_text(cx)?;
    let Ok(last) = usize::try_from(operands.get(1).map_or(Ok(1), |level| level.to_integer(cx))?) else {
        bail!("The number of frames cannot be negative.");
    };
    for level in if any { 0 } else { last }..=last {
        let Some(name) = cx.caller_name(level)? else { break };
        if if by_pattern { matches_start(&wanted, &name)? } else { name == wanted } {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Checker<'_> {
    /// The type to call a function with that has no debug information.
    pub(super) fn assumed_type(
        &mut self,
        name: &str,
        cast: Option<&Type>,
        arguments: &[Expr],
    ) -> Result<Type> {
        let known = PROTOTYPES.iter().find(|(_, names)| names.split(' ').any(|each| each == name));
        match (known, cast) {
            (Some((prototype, _)), _) => {
                // Where `long` is narrower than a pointer, these functions nearly all mean `size_t` by it.
                let is_narrow = self.machine.long_size() < self.machine.pointer_size() && name != "strtoul";
                let widened = prototype
                    .replace("unsigned long", "unsigned long long")
                    .replace("long long long", "long long");
                let prototype = if is_narrow { &widened } else { *prototype };
                let ty: TypeOrExpr =
                    syntax::type_or_expression(prototype, Dialect::C, &mut |_| NameClass::Unknown)?;
                Ok(self.type_of(&ty)?.0)
            }
            (None, Some(result)) => {
                // As in GDB, the arguments are taken to have the parameters' types.
                let arguments = self
                    .arguments(arguments, None)?
                    .into_iter()
                    .map(|argument| Ok(self.operand(argument)?.ty));
                Ok(types::function(result.clone(), arguments.collect::<Result<_>>()?, false))
            }
            (None, None) => {
                bail!("'{name}' has unknown return type; cast the call to its declared return type")
            }
        }
    }

    /// libc's commonest string functions, done by the debugger: so they work on a dump and in a hover.
    pub(super) fn string_function(&mut self, name: &str, arguments: &[Expr]) -> Result<Option<Node>> {
        let (machine, size) = (self.machine, self.size_type());
        Ok(Some(match (name, arguments.len()) {
            ("strlen", 1) => {
                Node::intrinsic(size.clone(), self.arguments(arguments, None)?, move |cx, text| {
                    Ok(Value::integer(machine, size.clone(), Units::whole(cx, &text[0])?.units.len() as u128))
                })
            }
            ("strcmp", 2) | ("strncmp", 3) => {
                Node::intrinsic(machine.named("int"), self.arguments(arguments, None)?, |cx, values| {
                    let limit = values.get(2).map(|limit| limit.to_integer(cx)).transpose()?;
                    let difference =
                        compare_c_strings(cx, &values[0], &values[1], limit.map(|limit| limit as u64))?;
                    Ok(Value::int(cx, difference))
                })
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn convenience_function(&mut self, name: &str, arguments: &[Expr]) -> Result<Node> {
        if let Some(length) = self.string_function(&name[1..], arguments)? {
            return Ok(length);
        }
        let int = self.machine.named("int");
        let operands = self.arguments(arguments, None)?;
        match (name, &operands[..]) {
            ("_isvoid", [operand]) => Ok(self.integer(&int, operand.ty.is_void().into())),
            ("_creal" | "_cimag", [operand]) => self.complex_half(operand.clone(), name == "_cimag"),
            ("_regex", [_, _]) => {
                let matches = self.predicate(operands, |cx, texts| {
                    matches_start(&texts[1].to_text(cx)?, &texts[0].to_text(cx)?)
                });
                Ok(self.numeric(matches, &int))
            }
            ("_caller_is" | "_caller_matches" | "_any_caller_is" | "_any_caller_matches", [_] | [_, _]) => {
                let (any, by_pattern) = (name.contains("any"), name.ends_with("matches"));
                let found =
                    self.predicate(operands, move |cx, operands| has_caller(cx, operands, any, by_pattern));
                Ok(self.numeric(found, &int))
            }
            ("_as_string", [_]) => self.computed(operands, |cx, value| {
                let text = format_value(
                    cx,
                    &value[0],
                    &FormatOptions { style: Style::Nested, ..FormatOptions::default() },
                )?;
                Ok(Value::text(cx, &text))
            }),
            ("_streq", [_, _]) => {
                let equal =
                    self.predicate(operands, |cx, texts| Ok(compare_text(cx, &texts[0], &texts[1])?.is_eq()));
                Ok(self.numeric(equal, &int))
            }
            _ => bail!("There is no function ${name} that takes {} arguments.", operands.len()),
        }
    }
}

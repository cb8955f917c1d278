//! Bionic's tables, which Android has had since version 10.
//!
//! The linker keeps a vector of the modules that have thread-local storage. Those that a program starts with
//! share one static block in each thread. A slot beside the thread pointer leads to the thread's own vector,
//! of the blocks that it has asked for so far.

use scry_target_api::{Arch, LoadAddress};

use super::executable_block;
use crate::android::LINKER_PREFIX;
use crate::target::{LoadedModule, Role, Target};
use crate::{Error, Result};

/// `g_tls_modules`. Link-time optimisation may add a suffix.
const TABLE: &str = "_ZL13g_tls_modules";
/// How many words describe a module: one more since Android 15. The first is the size of its block, and the
/// last five are its template's address and size, its static offset, its generation and its owner.
const ENTRY_WORDS: [u64; 2] = [7, 8];
const MOST_MODULES: u64 = 1 << 16;

struct TlsModule {
    index: u64,
    /// Where its block is in the static one, if it is there.
    static_offset: Option<u64>,
    /// When it was loaded. An older vector holds the block of whatever had the index before.
    generation: u64,
}

fn unknown(why: &str) -> Error {
    Error::Other(format!("Cannot find a library's thread-local variables: {why}."))
}

impl Target {
    pub(super) fn bionic_block(
        &mut self,
        pointer: LoadAddress,
        loaded: &LoadedModule,
    ) -> Result<Option<LoadAddress>> {
        let (arch, module) = (self.arch()?, self.bionic_module(loaded)?);
        let word = arch.pointer_size() as u64;
        let slot = match arch {
            Arch::X86 | Arch::X86_64 => pointer + 8 * word,
            Arch::Riscv32 | Arch::Riscv64 => pointer - 8 * word,
            _ => pointer,
        };
        // It points at the vector's generation, which has its length two words before and the blocks after.
        let vector = LoadAddress(self.read_pointer(slot)?);
        if module.index < self.read_pointer(vector - 2 * word)?
            && module.generation <= self.read_pointer(vector)?
        {
            let block = self.read_pointer(vector + (module.index + 1) * word)?;
            if block != 0 {
                return Ok(Some(LoadAddress(block)));
            }
        }
        module.static_offset.map(|offset| Ok(self.static_block(pointer)? + offset)).transpose()
    }

    fn static_block(&mut self, pointer: LoadAddress) -> Result<LoadAddress> {
        let (arch, executable) = (self.arch()?, self.modules.executable().cloned().ok_or(Error::NoProcess)?);
        match executable_block(arch, pointer, &executable) {
            Some(block) => Ok(block - self.bionic_module(&executable)?.static_offset.unwrap_or(0)),
            // The slots then come first. Elsewhere some lie before the pointer, and more with each version.
            None if arch.has_thread_blocks_below() => Ok(pointer),
            None => {
                Err(unknown("on this machine Bionic shows where they are only if the program has some too"))
            }
        }
    }

    fn bionic_module(&mut self, loaded: &LoadedModule) -> Result<TlsModule> {
        let (template, _) = loaded.module.tls_segment().ok_or_else(|| unknown("it has none"))?;
        let (table, word) = (self.bionic_table()?, self.arch()?.pointer_size() as u64);
        let start = LoadAddress(self.read_pointer(table)?);
        let length = LoadAddress(self.read_pointer(table + word)?) - start;
        for words in ENTRY_WORDS.into_iter().filter(|words| length.is_multiple_of(words * word)) {
            for index in 0..(length / (words * word)).min(MOST_MODULES) {
                let mut field = |number: u64| self.read_pointer(start + (index * words + number) * word);
                if field(words - 5)? == template.start.loaded(loaded.bias).0
                    && field(0)? == template.end - template.start
                {
                    let static_offset =
                        Some(field(words - 3)?).filter(|&it| it != u64::MAX >> (64 - 8 * word));
                    return Ok(TlsModule { index, static_offset, generation: field(words - 2)? });
                }
            }
        }
        Err(unknown("the linker's table does not list it in any known way"))
    }

    fn bionic_table(&self) -> Result<LoadAddress> {
        let find = |linker: &LoadedModule| {
            let name = format!("{LINKER_PREFIX}{TABLE}");
            let table = linker.module.symbols().into_iter().find(|symbol| symbol.name.starts_with(&name))?;
            // An optimiser that has split the vector has put its end anywhere.
            (table.size == 3 * linker.module.arch().pointer_size() as u64)
                .then(|| table.address.loaded(linker.bias))
        };
        let linker = self.modules.iter().find(|loaded| loaded.role == Role::Interpreter);
        linker.and_then(find).ok_or_else(|| unknown("the linker has no symbol for its table of them"))
    }
}

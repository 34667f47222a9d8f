//! A compiled kernel, loaded into this process.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::abi::{CoreStartInfo, KernelAttributeKind, KernelExports};
use super::core_layout::CoreLayout;
use super::cube::CubeProgram;
use super::header::ABI_VERSION;
use super::{AcceptedHazard, FaultKind, KernelFault, KeyPrograms, LaunchConfig};

/// The most blocks that the runtime launches.
const MAX_BLOCK_COUNT: u32 = 65535;

// Values of `KernelMetaType`.
const AIC_ONLY: u64 = 1;
const MIX_AIC_1_0: u64 = 3;
const MIX_AIC_1_1: u64 = 4;
const MIX_AIC_1_2: u64 = 5;

#[derive(Debug)]
pub struct Kernel {
    pub(super) run: unsafe extern "C" fn(&CoreStartInfo),
    pub(super) abort: unsafe extern "C" fn() -> !,
    pub(super) auto_sync: bool,
    /// Whether it was compiled with `OMNI_PACK_HAZARDS_WARN`.
    pub hazards_warn: bool,
    pub(super) accepted_hazards: Arc<[AcceptedHazard]>,
    argument_count: usize,
    tiling_keys: Vec<u64>,
    /// `KernelMetaType` by tiling key, with the default under `None`.
    task_types: HashMap<Option<u64>, u64>,
    /// The source has a branch for cube cores, on a SoC where those are separate from the vector cores.
    has_cube_branch: bool,
    has_cube_instruction: bool,
    /// The same source, compiled for cube cores.
    cube_program: Option<Box<Kernel>>,
    /// The same source, compiled for each tiling key, if it needs that. This is then the first of them.
    key_programs: HashMap<u64, Kernel>,
    _library: libloading::Library,
}

impl Kernel {
    /// Loads an object that was compiled by a [`KernelCompileOptions`](super::Recipe), which runs its static constructors.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let format_context = || format!("Cannot load the kernel {}", path.display());
        // SAFETY: running the kernel's code is the purpose, and callers do it in a disposable process.
        let library = unsafe { libloading::Library::new(&path) }.with_context(format_context)?;
        let key_paths = KeyPrograms::extract_from(&library).with_context(format_context)?;
        if let Some((_, first_path)) = key_paths.first() {
            let key_programs = key_paths.iter().map(|(key, path)| Ok((*key, Self::load(path)?)));
            let key_programs = key_programs.collect::<Result<_>>().with_context(format_context)?;
            let tiling_keys = key_paths.iter().map(|(key, _)| *key).collect();
            return Ok(Self { tiling_keys, key_programs, ..Self::load(first_path)? });
        }
        // SAFETY: `omni/entry.h` defines the symbol with this layout, and its version comes first.
        let exports = unsafe { &**library.get::<*const KernelExports>("omni_kernel").with_context(format_context)? };
        ensure!(
            exports.version == *ABI_VERSION,
            "The kernel {} was compiled for another version of the emulator; rebuild its package with this omni-pack",
            path.display()
        );

        let (mut tiling_keys, mut task_types, mut hazards_warn) = (Vec::new(), HashMap::new(), false);
        let (mut has_cube_branch, mut has_cube_instruction) = (false, false);
        // SAFETY: the attributes are a null-terminated linked list of statics.
        let attributes = std::iter::successors(unsafe { (*exports.attributes).as_ref() }, |attribute| unsafe {
            attribute.next.as_ref()
        });
        for attribute in attributes {
            match attribute.kind {
                KernelAttributeKind::TilingKey => tiling_keys.push(attribute.key),
                KernelAttributeKind::HazardsWarn => hazards_warn = true,
                KernelAttributeKind::CubeBranch => has_cube_branch |= attribute.value != 0,
                KernelAttributeKind::CubeInstruction => has_cube_instruction = true,
                KernelAttributeKind::DefaultTaskType => drop(task_types.insert(None, attribute.value)),
                KernelAttributeKind::TaskType => drop(task_types.insert(Some(attribute.key), attribute.value)),
            }
        }
        let cube_path = CubeProgram::extract_from(&library).with_context(format_context)?;
        let cube_program = cube_path.map(Self::load).transpose().with_context(format_context)?.map(Box::new);
        if let Some(cube_program) = &cube_program {
            tiling_keys.extend(&cube_program.tiling_keys);
            task_types.extend(&cube_program.task_types);
            has_cube_instruction |= cube_program.has_cube_instruction;
        }
        tiling_keys.sort_unstable();
        tiling_keys.dedup();
        Ok(Self {
            run: exports.run,
            abort: exports.abort,
            auto_sync: exports.auto_sync != 0,
            argument_count: exports.argument_count as usize,
            hazards_warn,
            accepted_hazards: AcceptedHazard::load_all(&library).with_context(format_context)?.into(),
            tiling_keys,
            task_types,
            has_cube_branch,
            has_cube_instruction,
            cube_program,
            key_programs: HashMap::new(),
            _library: library,
        })
    }

    /// Whether `hazard` is only a warning.
    pub(super) fn allows_hazard(&self, hazard: &KernelFault) -> bool {
        self.hazards_warn || self.accepted_hazards.iter().any(|accepted_hazard| accepted_hazard.matches_fault(hazard))
    }

    /// The keys that the source tests for, in order. A kernel with none accepts any key.
    pub fn tiling_keys(&self) -> &[u64] {
        &self.tiling_keys
    }

    /// The compilation that serves the tiling key `key`.
    pub(super) fn select_key_program(&self, key: u64) -> &Self {
        self.key_programs.get(&key).unwrap_or(self)
    }

    pub(super) fn get_program(&self, is_cube: bool) -> &Self {
        self.cube_program.as_deref().filter(|_| is_cube).unwrap_or(self)
    }

    /// Whether a device may run code on cube cores for the tiling key `key`, which the emulator does not run.
    pub(crate) fn skips_cube_cores(&self, key: u64) -> bool {
        let program = self.select_key_program(key);
        program.get_task_type(key).map_or(program.has_cube_branch, |task_type| {
            matches!(task_type, MIX_AIC_1_1 | MIX_AIC_1_2) && program.cube_program.is_none()
        })
    }

    /// A kernel that multiplies matrices and declares no type is a mixed kernel with two vector cores in a block.
    fn get_task_type(&self, key: u64) -> Option<u64> {
        let declared_type = self.task_types.get(&Some(key)).or(self.task_types.get(&None)).copied();
        declared_type.or((self.has_cube_instruction && self.cube_program.is_some()).then_some(MIX_AIC_1_2))
    }

    /// Checks that `launch` is valid for the kernel, and returns its cores.
    pub(super) fn validate_launch(&self, launch: &LaunchConfig) -> Result<CoreLayout, KernelFault> {
        let make_launch_fault = |message| Err(KernelFault::new(FaultKind::Launch, message));
        let key = launch.tiling_key;
        if !(1..=MAX_BLOCK_COUNT).contains(&launch.block_dim) {
            return make_launch_fault(format!(
                "The tiling set a block dim of {}; it must be 1 to {MAX_BLOCK_COUNT}",
                launch.block_dim
            ));
        }
        if launch.arguments.len() != self.argument_count {
            return make_launch_fault(format!(
                "The kernel takes {} arguments, but its inputs, outputs, workspace and tiling make {}",
                self.argument_count,
                launch.arguments.len()
            ));
        }
        if !self.tiling_keys.is_empty() && !self.tiling_keys.contains(&key) {
            let keys: Vec<String> = self.tiling_keys.iter().map(u64::to_string).collect();
            return make_launch_fault(format!(
                "The tiling chose tiling key {key}, which the kernel lacks; it has {}",
                keys.join(", ")
            ));
        }
        let (uses_cube_cores, vectors_per_block) = match self.get_task_type(key) {
            Some(AIC_ONLY | MIX_AIC_1_0) => (true, 0),
            Some(MIX_AIC_1_1) => (true, 1),
            Some(MIX_AIC_1_2) => (true, 2),
            _ => (false, 1),
        };
        let has_cube_cores = uses_cube_cores && self.cube_program.is_some();
        if vectors_per_block == 0 && !has_cube_cores {
            let message = format!("The kernel runs on the cube cores of {}, which are not emulated", launch.soc.name);
            return Err(KernelFault::new(FaultKind::NotEmulated, message));
        }
        Ok(CoreLayout { block_count: launch.block_dim as usize, has_cube_cores, vectors_per_block })
    }
}

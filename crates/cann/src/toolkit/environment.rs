//! The environment in which a toolkit's programs run. Its own `set_env.sh` cannot select a release.

use omni_core::process::{ChildCommand, create_command};
use omni_exec::SYSTEM_PATH;

use super::installation::{PROGRAM_DIRECTORIES, Toolkit};

const DRIVER_DIRECTORIES: &str =
    "/usr/local/Ascend/driver/lib64:/usr/local/Ascend/driver/lib64/common:/usr/local/Ascend/driver/lib64/driver";

impl Toolkit {
    /// The variables that select this toolkit and no other.
    pub fn build_environment(&self) -> Vec<(&'static str, String)> {
        let root = self.root.display().to_string();
        let join_paths = |directories: &[&str]| {
            directories.iter().map(|directory| format!("{root}/{directory}")).collect::<Vec<_>>().join(":")
        };
        let tiling_directory = format!("opp/built-in/op_impl/ai_core/tbe/op_tiling/lib/linux/{}", self.arch);
        let libraries = [
            "tools/aml/lib64",
            "tools/aml/lib64/plugin",
            "lib64",
            "lib64/plugin/opskernel",
            "lib64/plugin/nnengine",
            &tiling_directory,
        ];
        vec![
            ("ASCEND_TOOLKIT_HOME", root.clone()),
            ("ASCEND_HOME_PATH", root.clone()),
            ("ASCEND_AICPU_PATH", root.clone()),
            ("ASCEND_OPP_PATH", join_paths(&["opp"])),
            ("TOOLCHAIN_HOME", join_paths(&["toolkit"])),
            ("PATH", format!("{}:{SYSTEM_PATH}", join_paths(&PROGRAM_DIRECTORIES))),
            ("PYTHONPATH", join_paths(&["python/site-packages", "opp/built-in/op_impl/ai_core/tbe"])),
            ("LD_LIBRARY_PATH", join_paths(&libraries)),
        ]
    }

    /// [`Self::build_environment`], in which `libascend_hal.so` is also found: tiling libraries need it through
    /// `libnnopbase.so`. The toolkit's stub precedes the driver's library, so that every machine loads the same file.
    /// The stub reaches no device, so verification must not use this environment.
    pub fn build_compile_environment(&self) -> Vec<(&'static str, String)> {
        let mut environment = self.build_environment();
        if let Some((_, path)) = environment.iter_mut().find(|(name, _)| *name == "LD_LIBRARY_PATH") {
            *path += &format!(":{}/{}/devlib:{DRIVER_DIRECTORIES}", self.root.display(), self.get_arch_directory());
        }
        environment
    }

    /// A command in the compile environment, on top of this process's.
    pub fn create_command(&self, program: impl AsRef<std::ffi::OsStr>) -> ChildCommand {
        let mut command = create_command(program);
        command.envs(self.build_compile_environment());
        command
    }
}

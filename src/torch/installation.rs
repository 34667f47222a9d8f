//! The PyTorch that a wheel is compiled against.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use omni_core::process::create_command;
use omni_exec::{Cache, Tool, get_cached_file_digest, memoize};
use serde::{Deserialize, Serialize};

use crate::toolchain::user_python::{self, PythonRequirement};

const BUILD_INFO_SCRIPT: &str = "import json, torch
print(json.dumps({'version': str(torch.__version__), 'cxx11_abi': torch.compiled_with_cxx11_abi()}))";

#[derive(Serialize, Deserialize)]
struct TorchBuildInfo {
    version: String,
    cxx11_abi: bool,
}

#[derive(Debug)]
pub struct TorchInstallation {
    pub version: String,
    pub tools: Vec<Arc<Tool>>,
    pub compile_options: Vec<String>,
    pub link_options: Vec<String>,
}

impl TorchInstallation {
    /// Finds the PyTorch of `OMNI_PACK_PYTHON`, or else of `python3`. Requires torch_npu unless `is_emulated`.
    pub fn find(cache: &Cache, is_emulated: bool) -> Result<Self> {
        let requirements = if is_emulated {
            &[PythonRequirement::TORCH][..]
        } else {
            &[PythonRequirement::TORCH, PythonRequirement::TORCH_NPU]
        };
        let python = user_python::find_environment("`--torch`", requirements)?;
        let torch_directory = python.get_package_directory(PythonRequirement::TORCH);
        let version_file = torch_directory.join("version.py");
        let build_info: TorchBuildInfo =
            memoize(cache, "build of PyTorch", &[&version_file], || query_build_info(&python.interpreter))?;
        let identity = get_cached_file_digest(cache, &version_file)?.to_string();
        // conda keeps the headers in its prefix, which is not that of a virtual environment on top of it.
        let installation_prefix = torch_directory.ancestors().nth(4);
        let headers = [Some(torch_directory), installation_prefix, Some(&python.prefix)]
            .into_iter()
            .flatten()
            .map(|directory| directory.join("include"))
            .find(|include_directory| include_directory.join("ATen").is_dir());
        let headers =
            headers.with_context(|| format!("The PyTorch in `{}` has no C++ headers", torch_directory.display()))?;

        let mut installation =
            Self { version: build_info.version, tools: vec![], compile_options: vec![], link_options: vec![] };
        installation.compile_options.push(format!("-D_GLIBCXX_USE_CXX11_ABI={}", u8::from(build_info.cxx11_abi)));
        let headers = installation.add_tool("torch-headers", &identity, headers);
        installation
            .compile_options
            .extend([format!("-isystem{headers}"), format!("-isystem{headers}/torch/csrc/api/include")]);
        let libraries = installation.add_tool("torch-libraries", &identity, torch_directory.join("lib"));
        installation.link_options.extend([
            format!("-L{libraries}"),
            "-ltorch_cpu".into(),
            "-lc10".into(),
            "-ldl".into(),
        ]);
        if is_emulated {
            installation.compile_options.push("-DOMNI_EMULATED".into());
            return Ok(installation);
        }
        let directory = python.get_package_directory(PythonRequirement::TORCH_NPU).to_owned();
        let identity = get_cached_file_digest(cache, &directory.join("version.py"))?.to_string();
        let (npu_directory, python_headers) = (
            installation.add_tool("torch-npu", &identity, directory),
            installation.add_tool("python-headers", &identity, python.headers.clone()),
        );
        let include_directories = [
            format!("{npu_directory}/include"),
            format!("{npu_directory}/include/third_party/acl/inc"),
            python_headers,
        ];
        installation
            .compile_options
            .extend(include_directories.map(|include_directory| format!("-isystem{include_directory}")));
        installation.link_options.extend([format!("-L{npu_directory}/lib"), "-ltorch_npu".into()]);
        Ok(installation)
    }

    /// Registers `path` as a tool and returns its path inside an action.
    fn add_tool(&mut self, name: &str, identity: &str, path: PathBuf) -> String {
        let tool = Tool { name: name.into(), identity: identity.into(), path };
        let link = tool.get_link_path();
        self.tools.push(tool.into());
        link
    }
}

/// Imports PyTorch, which takes seconds.
fn query_build_info(python: &Path) -> Result<TorchBuildInfo> {
    let mut command = create_command(python);
    // Otherwise `import torch` loads torch_npu, which needs CANN.
    command.args(["-c", BUILD_INFO_SCRIPT]).current_dir("/").env("TORCH_DEVICE_BACKEND_AUTOLOAD", "0");
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "`{}` cannot load PyTorch:\n{}",
        python.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

//! The wheel file: a module, the vendor tree inside it, and the metadata that pip reads.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use omni_core::digest::Digest;
use omni_core::opp::{AclnnDeclarations, CType, ElfInfo};
use omni_core::target::Arch;
use omni_package::{PackageFile, PackageIdentity};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;

use super::call::AclnnCallCode;
use super::function::TorchFunction;
use super::wheel_name;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wheel {
    #[serde(rename = "module")]
    module_name: String,
    identity: PackageIdentity,
    torch_version: String,
    /// Each aclnn function that the binding calls, with the C types of its arguments.
    #[serde(rename = "calls")]
    aclnn_calls: Vec<(String, Vec<CType>)>,
}

impl Wheel {
    pub const NAME_SUFFIX: &str = ".name";

    pub fn new(
        module: String,
        identity: PackageIdentity,
        torch_version: String,
        functions: &[TorchFunction<'_>],
    ) -> Result<Self> {
        let describe_call = |function: &TorchFunction<'_>| {
            let (name, _) = function.aclnn_call.as_ref()?;
            Some(AclnnCallCode::from_function(function).map(|call| (name.clone(), call.get_argument_types())))
        };
        Ok(Self {
            module_name: module,
            identity,
            torch_version,
            aclnn_calls: functions.iter().filter_map(describe_call).collect::<Result<_>>()?,
        })
    }

    /// Writes the wheel from `module_directory` and the `.run` file at `package_path`. Its file name depends on what
    /// its libraries require, and is written to `<output_path>.name`.
    pub fn write(&self, module_directory: &Path, package_path: &Path, output_path: &Path) -> Result<()> {
        fs_err::create_dir(module_directory.join("vendors"))?;
        let vendor_directory = module_directory.join("vendors").join(&self.identity.vendor);
        PackageFile::open(package_path)?.extract_files(&vendor_directory)?;
        // The binding calls through a cast, and an operator with no cases has never been called.
        let declarations = AclnnDeclarations::read(&vendor_directory)?;
        self.aclnn_calls
            .iter()
            .try_for_each(|(function, argument_types)| declarations.check_call(function, argument_types))?;
        let mut files: Vec<(String, PathBuf)> = Vec::new();
        // A wheel cannot contain symbolic links.
        for entry in walkdir::WalkDir::new(module_directory).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                files.push((entry.path().strip_prefix(module_directory)?.display().to_string(), entry.into_path()));
            }
        }
        if self.identity.emulated {
            files.push(("emulator/bin/omni-pack".into(), std::env::current_exe()?));
        }

        let mut archive =
            WheelArchive { zip: zip::ZipWriter::new(fs_err::File::create(output_path)?), record: String::new() };
        let mut libraries = Vec::new();
        for (name, path) in files {
            let is_executable = fs_err::metadata(&path)?.permissions().mode() & 0o100 != 0;
            let bytes = fs_err::read(path)?;
            // AI CPU libraries run on the device.
            libraries.extend(ElfInfo::parse(&bytes).ok().filter(|_| !name.contains("/op_impl/cpu/")));
            archive.add_file(
                &format!("{}/{name}", self.module_name),
                &bytes,
                if is_executable { 0o755 } else { 0o644 },
            )?;
        }
        let tag = wheel_name::format_tag(self.identity.arch.unwrap_or(Arch::HOST), &libraries)?;
        let stem = format!("{}-{}", self.module_name.to_lowercase(), self.format_version());
        fs_err::write(omni_core::files::with_suffix(output_path, Self::NAME_SUFFIX), format!("{stem}-{tag}.whl"))?;
        let dist_info_directory = format!("{stem}.dist-info");
        let wheel_metadata = format!("Wheel-Version: 1.0\nGenerator: omni-pack\nRoot-Is-Purelib: false\nTag: {tag}\n");
        archive.add_file(&format!("{dist_info_directory}/METADATA"), self.render_metadata().as_bytes(), 0o644)?;
        archive.add_file(&format!("{dist_info_directory}/WHEEL"), wheel_metadata.as_bytes(), 0o644)?;
        let record = format!("{}{dist_info_directory}/RECORD,,\n", archive.record);
        archive.add_file(&format!("{dist_info_directory}/RECORD"), record.as_bytes(), 0o644)?;
        archive.zip.finish()?;
        Ok(())
    }

    fn format_version(&self) -> String {
        wheel_name::format_version(&self.identity, &self.torch_version)
    }

    fn render_metadata(&self) -> String {
        let series = wheel_name::get_torch_series(&self.torch_version);
        let dependencies = if self.identity.emulated { &["torch"][..] } else { &["torch", "torch-npu"] };
        let requirements: String =
            dependencies.iter().map(|name| format!("Requires-Dist: {name}=={series}.*\n")).collect();
        format!(
            "Metadata-Version: 2.1\nName: {}\nVersion: {}\nSummary: PyTorch bindings of {}\nRequires-Python: >=3.9\n{requirements}",
            self.module_name,
            self.format_version(),
            self.identity.format_file_name(),
        )
    }
}

struct WheelArchive {
    zip: zip::ZipWriter<fs_err::File>,
    record: String,
}

impl WheelArchive {
    fn add_file(&mut self, name: &str, bytes: &[u8], mode: u32) -> Result<()> {
        let options =
            SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Deflated).compression_level(Some(2));
        self.zip.start_file(name, options.unix_permissions(mode))?;
        self.zip.write_all(bytes)?;
        let digest = URL_SAFE_NO_PAD.encode(Digest::from_bytes(bytes).0);
        self.record += &format!("\"{}\",sha256={digest},{}\n", name.replace('"', "\"\""), bytes.len());
        Ok(())
    }
}

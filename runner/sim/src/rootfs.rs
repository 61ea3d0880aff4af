//! The root file systems of the supervisor and its guests.
//!
//! The supervisor gives up the real machine's files too, so no path that a guest chooses can lead
//! it there. Its root holds `/hosts/NAME`, which is the root of that host's guests, and
//! `/disks/NAME`, which holds all that they may write. A host that is a container has its image at
//! `/images/NAME`, and the module `container` builds its root.

use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use faultgate_corpus::ByteSize;

use crate::container::ContainerRoot;
use crate::model::net::dns::RESOLV_CONF;
use crate::os::pids::Pids;
use crate::os::sandbox::{self, GUEST_ID, bind, mount_new, restrict};
use crate::os::vdso::VdsoPage;
use crate::os::vdso_image;
use crate::spec::{Abort, DATA_DIR, HostSpec, PROBES_FILE, REPORT_FILE, Spec};
use crate::sysfs;

/// Where guests find the vDSO's file.
pub const CLOCK_FILE: &str = "/dev/faultgate";
/// The same file in our own tree.
pub const CLOCK: &str = "/clock";
pub const DISKS: &str = "/disks";
pub const CONFIGS: &str = "/configs";
/// Directories of a host's disk that a power loss empties, and where guests see them.
pub const SCRATCH_DIRS: [(&str, &str); 2] = [("tmp", "/tmp"), ("shm", "/dev/shm")];
/// Names in `/dev`, and what each adds to `/proc/self/fd`.
pub const DESCRIPTOR_LINKS: [(&str, &str); 4] =
    [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")];
pub const REAL: &str = "/real";
pub const TEMPLATE: &str = "/template";
const OTHER_USERS: &str = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
const PROBES_SIZE: u64 = 4 << 20;

pub fn root_of(host: &str) -> PathBuf {
    Path::new("/hosts").join(host)
}

pub fn disk_of(host: &str) -> PathBuf {
    Path::new(DISKS).join(host)
}

pub fn reports_of(host: &str) -> PathBuf {
    disk_of(host).join("reports")
}

pub fn probes_of(host: &str) -> PathBuf {
    disk_of(host).join("probes")
}

pub fn config_of(host: &str) -> PathBuf {
    Path::new(CONFIGS).join(host)
}

/// Where we keep the one of [`Spec::tools`] that has this target.
pub fn tool(target: &Path) -> PathBuf {
    under("/tools", target)
}

/// Makes a directory or a file at `target`, whichever `source` is.
pub fn make_mount_point(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target.parent().expect("it is below a root"))?;
    match (target.exists(), source.is_dir()) {
        (true, _) => Ok(()),
        (false, true) => fs::create_dir(target),
        (false, false) => fs::write(target, ""),
    }
}

fn mount_read_only(source: &Path, target: &Path) -> io::Result<()> {
    make_mount_point(source, target)?;
    bind(source, target)?;
    // A device can be written to even on a read-only mount.
    restrict(target, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
}

pub fn image_of(host: &str) -> PathBuf {
    Path::new("/images").join(host)
}

/// The text of an `/etc/hosts` that has these addresses and their names.
pub fn hosts_file(hosts: impl IntoIterator<Item = (Ipv4Addr, Vec<String>)>) -> String {
    let line = |(address, names): (_, Vec<_>)| format!("{address} {}\n", names.join(" "));
    let names: String = hosts.into_iter().map(line).collect();
    format!("127.0.0.1 localhost\n::1 ip6-localhost ip6-loopback\n{names}")
}

pub fn under(root: impl AsRef<Path>, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    root.as_ref().join(path.strip_prefix("/").unwrap_or(path))
}

pub fn step<T>(what: &str, result: io::Result<T>) -> Result<T, Abort> {
    result.map_err(|error| {
        Abort::Supervisor(format!("cannot {what}: {error}; `faultgate doctor` has the remedy"))
    })
}

/// Leaves the real machine. Returns in a new process; see [`sandbox::become_init`].
pub fn enter(spec: &Spec) -> Result<(VdsoPage, Option<Pids>), Abort> {
    let real = |source: &Path| match source.canonicalize() {
        Ok(path) => Ok(under(REAL, path)),
        Err(e) => Err(Abort::CannotStart(format!("cannot mount {}: {e}", source.display()))),
    };
    let sources: Vec<_> =
        spec.mounts.iter().map(|it| real(&it.source)).collect::<Result<_, _>>()?;
    let tools: Vec<_> = spec.tools.iter().map(|it| real(&it.source)).collect::<Result<_, _>>()?;
    let image = |host: &HostSpec| host.container.as_ref().map(|it| real(&it.image)).transpose();
    let images: Vec<_> = spec.hosts.iter().map(image).collect::<Result<_, _>>()?;
    step("set resource limits", sandbox::fix_inherited_settings())?;
    step("create namespaces", sandbox::become_init(false))?;
    step("mount a private root", private_root(&[TEMPLATE, DISKS, CONFIGS]))?;
    // Not `hidepid`, which spares root's group and so differs between users. Opening a file of
    // another guest's process is refused in `procfs`.
    step("mount /proc", mount_new("proc", "/proc".as_ref(), "subset=pid"))?;
    let names = spec.hosts.iter().map(|host| &*host.name);
    step("make the disks", make_disks(names, spec.limits.disk))?;
    let page = VdsoPage::create(CLOCK.as_ref(), &vdso_image::build())?;
    step("build the guests' root", template(spec, &sources))?;
    for (host, image) in spec.hosts.iter().zip(images) {
        step("make a host's root", fs::create_dir_all(root_of(&host.name)))?;
        match image {
            Some(image) => step("mount an image", mount_image(&image, &host.name))?,
            None => step("build a host's root", host_root(spec, &host.name))?,
        }
    }
    for (mount, source) in spec.tools.iter().zip(tools) {
        step("mount a tool", mount_read_only(&source, &tool(&mount.target)))?;
    }
    let pids = Pids::open(&under(REAL, "/proc")).ok();
    step("leave the real root", sandbox::detach(REAL.as_ref()))?;
    Ok((page, pids))
}

/// Builds a host's root if the host is a container. [`enter`] has built those of the others.
pub fn container(host: &HostSpec) -> Result<Option<ContainerRoot>, Abort> {
    host.container.clone().map(|spec| ContainerRoot::new(host, spec)).transpose()
}

/// Makes the root a tmpfs with these directories and `/proc`, and the real one at [`REAL`].
pub fn private_root(dirs: &[&str]) -> io::Result<()> {
    // Any directory that surely exists would do: the pivot uncovers it again.
    let base = Path::new("/proc");
    sandbox::make_private()?;
    mount_new("tmpfs", base, "mode=755")?;
    for dir in [REAL, "/proc"].iter().chain(dirs) {
        fs::create_dir(under(base, dir))?;
    }
    sandbox::pivot(base, &under(base, REAL))
}

fn template(spec: &Spec, sources: &[PathBuf]) -> io::Result<()> {
    let at = |path: &Path| -> io::Result<PathBuf> {
        let path = under(TEMPLATE, path);
        fs::create_dir_all(path.parent().expect("it is below the template")).map(|()| path)
    };
    for dir in [DATA_DIR, "/config", "/proc", "/tmp", "/dev/shm"] {
        fs::create_dir(at(dir.as_ref())?)?;
    }
    let files = [
        ("/etc/hosts", hosts_file(spec.hosts.iter().map(|it| (it.address, it.names())))),
        (
            "/etc/nsswitch.conf",
            "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n"
                .into(),
        ),
        (
            "/etc/passwd",
            format!("{OTHER_USERS}guest:x:{GUEST_ID}:{GUEST_ID}::{DATA_DIR}:/bin/sh\n"),
        ),
        ("/etc/group", format!("root:x:0:\nnogroup:x:65534:\nguest:x:{GUEST_ID}:\n")),
        ("/etc/resolv.conf", RESOLV_CONF.into()),
        (CLOCK_FILE, String::new()),
        (REPORT_FILE, String::new()),
        (PROBES_FILE, String::new()),
    ];
    for (path, text) in
        files.map(|(path, text)| (path.into(), text)).into_iter().chain(sysfs::files())
    {
        fs::write(at(path.as_ref())?, text)?;
    }
    // Reads of the random devices are emulated; a `pread` is not, and must not get zeros.
    for (name, real) in [
        ("null", "null"),
        ("zero", "zero"),
        ("full", "full"),
        ("random", "null"),
        ("urandom", "null"),
    ] {
        let device = at(&under("/dev", name))?;
        fs::write(&device, "")?;
        bind(&under(REAL, under("/dev", real)), &device)?;
    }
    for (name, fd) in DESCRIPTOR_LINKS {
        symlink(format!("/proc/self/fd{fd}"), at(&under("/dev", name))?)?;
    }
    for (path, target) in &spec.links {
        symlink(target, at(path)?)?;
    }
    for (mount, source) in spec.mounts.iter().zip(sources) {
        mount_read_only(source, &under(TEMPLATE, &mount.target))?;
    }
    Ok(())
}

/// Mounts the two file systems whose files change during a run, with each host's first entries.
pub fn make_disks<'a>(hosts: impl Iterator<Item = &'a str>, size: ByteSize) -> io::Result<()> {
    // Huge pages would move the holes of sparse files, by which a full disk is judged.
    mount_new("tmpfs", DISKS.as_ref(), &format!("size={},nr_inodes=1m,huge=never", size.0))?;
    mount_new("tmpfs", CONFIGS.as_ref(), "mode=755")?;
    for host in hosts {
        let on_disk = ["trash", "data"].into_iter().chain(SCRATCH_DIRS.map(|(dir, _)| dir));
        for dir in on_disk.map(|dir| disk_of(host).join(dir)).chain([config_of(host)]) {
            fs::create_dir_all(dir)?;
        }
        // A real file, so that it can be opened, cut, locked and synced in any way.
        fs::write(reports_of(host), "")?;
        fs::File::create(probes_of(host))?.set_len(PROBES_SIZE)?;
    }
    Ok(())
}

/// What a host that is no container has of those file systems: each source, and where it is mounted.
pub fn disk_mounts(host: &str) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let dirs = SCRATCH_DIRS.into_iter().chain([("data", DATA_DIR)]);
    [(config_of(host), "/config"), (reports_of(host), REPORT_FILE), (probes_of(host), PROBES_FILE)]
        .into_iter()
        .chain(dirs.map(|(dir, seen_at)| (disk_of(host).join(dir), seen_at)))
        .map(|(source, seen_at)| (source, under(root_of(host), seen_at)))
}

pub fn mount_disk(host: &str) -> io::Result<()> {
    disk_mounts(host).try_for_each(|(source, target)| bind(&source, &target))?;
    restrict(&root_of(host).join("config"), libc::MOUNT_ATTR_RDONLY)
}

fn mount_image(source: &Path, host: &str) -> io::Result<()> {
    let image = image_of(host);
    fs::create_dir_all(&image)?;
    bind(source, &image)?;
    restrict(&image, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_NOSUID)
}

fn host_root(spec: &Spec, host: &str) -> io::Result<()> {
    let root = root_of(host);
    bind(TEMPLATE.as_ref(), &root)?;
    bind("/proc".as_ref(), &root.join("proc"))?;
    restrict(&root, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID)?;
    bind(CLOCK.as_ref(), &under(&root, CLOCK_FILE))?;
    mount_disk(host)?;
    // Those mounts have covered the template's links.
    for seen_at in SCRATCH_DIRS.map(|(_, seen_at)| seen_at).into_iter().chain([DATA_DIR]) {
        for (path, target) in spec.links.iter().filter(|(path, _)| path.starts_with(seen_at)) {
            let path = under(&root, path);
            fs::create_dir_all(path.parent().expect("it is below the root"))?;
            symlink(target, path)?;
        }
    }
    Ok(())
}

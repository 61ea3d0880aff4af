//! Writes a stopped process as an ELF core file for x86-64, which a debugger can open.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use libc::user_regs_struct as Registers;

use super::maps::Mapping;
use super::memory::{Memory, PAGE};

const HEADER: u64 = 64;
const SEGMENT_HEADER: u64 = 56;
/// The size of `elf_prstatus`, and the places of its thread id and its registers.
const STATUS: (usize, usize, usize) = (336, 32, 112);
const CHUNK: u64 = 64 << 10;

fn note(kind: i32, content: &[u8]) -> Vec<u8> {
    let head = [5, content.len() as u32, kind as u32].map(u32::to_le_bytes);
    [head.as_flattened(), b"CORE\0\0\0\0", content].concat()
}

fn status(tid: i32, r: &Registers) -> Vec<u8> {
    #[rustfmt::skip]
    let registers = [
        r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi,
        r.rdi, r.orig_rax, r.rip, r.cs, r.eflags, r.rsp, r.ss, r.fs_base, r.gs_base, r.ds, r.es, r.fs, r.gs,
    ].map(u64::to_le_bytes);
    let (size, id_at, registers_at) = STATUS;
    let mut content = vec![0; size];
    content[id_at..][..4].copy_from_slice(&tid.to_le_bytes());
    content[registers_at..][..8 * registers.len()].copy_from_slice(registers.as_flattened());
    note(libc::NT_PRSTATUS, &content)
}

fn segment_header(kind: u32, flags: u32, offset: u64, address: u64, size: u64) -> Vec<u8> {
    let alignment = if kind == libc::PT_LOAD { PAGE } else { 4 };
    let words = [offset, address, 0, size, size, alignment].map(u64::to_le_bytes);
    [&kind.to_le_bytes(), &flags.to_le_bytes(), words.as_flattened()].concat()
}

/// Zeros stay holes of the file, and so does what lies past the end of a mapped file.
fn copy(pid: i32, mapping: &Mapping, file: &File, offset: u64) -> io::Result<()> {
    let (mut address, mut step) = (mapping.start, CHUNK);
    while address < mapping.end {
        match Memory(pid).read(address, step.min(mapping.end - address) as usize) {
            Ok(bytes) => {
                if bytes.iter().any(|&byte| byte != 0) {
                    file.write_all_at(&bytes, offset + address - mapping.start)?;
                }
                address += step;
            }
            Err(_) if step > PAGE => step = PAGE,
            Err(_) => break,
        }
    }
    Ok(())
}

pub fn write(pid: i32, threads: &[(i32, Registers)], file: &File) -> io::Result<()> {
    let mut notes: Vec<_> = threads.iter().flat_map(|(tid, regs)| status(*tid, regs)).collect();
    notes.extend(note(libc::NT_AUXV, &std::fs::read(format!("/proc/{pid}/auxv"))?));
    let mut mappings = Mapping::all(pid)?;
    mappings.retain(|it| it.access.starts_with('r'));
    let count = mappings.len() as u64 + 1;

    let mut head = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    head.extend([libc::ET_CORE, libc::EM_X86_64, 1, 0].map(u16::to_le_bytes).as_flattened());
    head.extend([0, HEADER, 0].map(u64::to_le_bytes).as_flattened());
    let sizes = [0, 0, HEADER, SEGMENT_HEADER, count, 0, 0, 0];
    head.extend(sizes.map(|size| (size as u16).to_le_bytes()).as_flattened());

    let notes_at = HEADER + count * SEGMENT_HEADER;
    head.extend(segment_header(libc::PT_NOTE, 0, notes_at, 0, notes.len() as u64));
    let mut offset = (notes_at + notes.len() as u64).next_multiple_of(PAGE);
    for mapping in &mappings {
        let rights = [('r', libc::PF_R), ('w', libc::PF_W), ('x', libc::PF_X)].into_iter();
        let flags = rights.filter(|(it, _)| mapping.access.contains(*it)).map(|it| it.1).sum();
        let size = mapping.end - mapping.start;
        head.extend(segment_header(libc::PT_LOAD, flags, offset, mapping.start, size));
        copy(pid, mapping, file, offset)?;
        offset += size;
    }
    file.set_len(offset)?;
    file.write_all_at(&[head, notes].concat(), 0)
}

//! Reads the log of `qemu-aarch64 -singlestep -d exec,nochain,strace,page`.

use crate::Result;
use crate::binary::Binary;
use etm2parquet_testkit::elf::{Elf, Kind};
use etm2parquet_testkit::isa::{Instruction, a64};
use etm2parquet_testkit::perfdata::Mapping;
use etm2parquet_testkit::tracer::Exit;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::rc::Rc;

pub enum Step {
    /// `next` is the instruction that the program would have run next.
    Ran {
        pc: u64,
        next: Option<u64>,
    },
    /// A signal was delivered.
    Signal(Exit),
    Map(Box<Mapping>, Rc<Binary>),
}

struct Reader<'a> {
    sysroot: &'a Path,
    program: Rc<Binary>,
    steps: Vec<Step>,
    /// The step that waits to learn its `next`.
    open: Option<usize>,
    /// For each signal handler that is running, the step that it left open.
    interrupted: Vec<Option<usize>>,
    /// A system call whose result is on a later line.
    call: Option<String>,
    files: HashMap<String, String>,
    trampoline: Option<u64>,
}

pub fn read(log: &Path, program: &Path, sysroot: &Path) -> Result<Vec<Step>> {
    let path = format!("/usr/local/bin/{}", file_name(program));
    let mut reader = Reader {
        sysroot,
        program: Rc::new(Binary::read(program, path)?),
        steps: Vec::new(),
        open: None,
        interrupted: Vec::new(),
        call: None,
        files: HashMap::new(),
        trampoline: None,
    };
    for line in BufReader::new(File::open(log)?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        reader
            .line(&line)
            .map_err(|error| format!("{}: {error}: {line}", program.display()))?;
    }
    if reader.open.is_none() && reader.interrupted.is_empty() {
        return Err(format!("{}: did not run", program.display()).into());
    }
    if let Some(address) = reader.trampoline {
        reader.steps.insert(0, trampoline(address));
    }
    Ok(reader.steps)
}

pub fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

fn number(text: &str) -> Result<u64> {
    Ok(match text.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16)?,
        None => text.trim().parse()?,
    })
}

/// The code that returns from a signal handler, which Linux has in the vDSO and QEMU in no file.
fn trampoline(start: u64) -> Step {
    const MOV_X8_RT_SIGRETURN: Instruction = Instruction::word(0xd280_1168);
    let code = [MOV_X8_RT_SIGRETURN, a64::SVC];
    let elf = Elf::aarch64(Kind::Shared).function("__kernel_rt_sigreturn", 0x1000, code);
    let binary = Binary {
        path: "/usr/local/lib/sigreturn.so".into(),
        bytes: elf.to_bytes(),
    };
    let mapping = binary
        .mappings(start - 0x1000)
        .next()
        .expect("the code just written");
    Step::Map(Box::new(mapping), Rc::new(binary))
}

impl Reader<'_> {
    fn line(&mut self, line: &str) -> Result<()> {
        if line.starts_with("Trace ") {
            let pc = u64::from_str_radix(line.split('/').nth(1).ok_or("no address")?, 16)?;
            if let Some(Step::Ran { next, .. }) = self.open.map(|index| &mut self.steps[index]) {
                *next = Some(pc);
            }
            self.open = Some(self.steps.len());
            self.steps.push(Step::Ran { pc, next: None });
        } else if line.starts_with("Stopped execution") {
            self.cancel_last_instruction();
        } else if line.starts_with("--- SIG") {
            let fault = line.contains("si_addr=");
            if fault {
                self.cancel_last_instruction();
            }
            self.interrupted.push(self.open.take());
            self.steps.push(Step::Signal(if fault {
                Exit::Fault
            } else {
                Exit::Interrupt
            }));
        } else if let Some(start) = line.strip_prefix("start_code") {
            let first = self.program.code().next().ok_or("no code")?;
            self.load(self.program.clone(), number(start)? - first.address);
        } else if let Some(entry) = line.strip_prefix("entry") {
            if let Some(path) = self.program.interpreter() {
                let interpreter = self.library(&path)?;
                self.load(interpreter.clone(), number(entry)? - interpreter.entry());
            }
        } else if let Some(result) = line.strip_prefix(" = ") {
            let call = self.call.take().unwrap_or_default();
            self.system_call(&call, result)?;
        } else if let Some((_, call)) = line.split_once(' ').filter(|(pid, _)| number(pid).is_ok())
        {
            if call.starts_with("clone") || call.starts_with("exec") {
                return Err("only one thread and one program can be recorded".into());
            }
            match call.rsplit_once(" = ") {
                Some((call, result)) => self.system_call(call, result)?,
                None => self.call = Some(call.into()),
            }
        }
        Ok(())
    }

    /// QEMU logs an instruction before it knows whether it will complete.
    fn cancel_last_instruction(&mut self) {
        self.steps.pop();
        self.open = None;
    }

    fn system_call(&mut self, call: &str, result: &str) -> Result<()> {
        let (name, arguments) = call.split_once('(').unwrap_or_default();
        let fields: Vec<_> = arguments.split([',', ')']).collect();
        match (name, &fields[..]) {
            ("rt_sigreturn", _) => {
                if let Some(Step::Ran { pc, .. }) = self.steps.last() {
                    self.trampoline = Some(pc - 4);
                }
                self.open = self.interrupted.pop().flatten();
            }
            ("openat", _) => {
                let path = arguments.split('"').nth(1).unwrap_or_default();
                self.files.insert(result.into(), path.into());
            }
            ("mmap", [_, size, protection, _, descriptor, offset, ..])
                if protection.contains("PROT_EXEC") && !result.starts_with('-') =>
            {
                let binary = self.library(self.files.get(*descriptor).ok_or("code in no file")?)?;
                let mapping = Mapping {
                    start: number(result)?,
                    size: number(size)?.next_multiple_of(0x1000),
                    file_offset: number(offset)?,
                    path: binary.path.clone(),
                };
                self.steps.push(Step::Map(Box::new(mapping), binary));
            }
            _ => {}
        }
        Ok(())
    }

    /// A library from outside the sysroot gets a path that says nothing of this machine.
    fn library(&self, path: &str) -> Result<Rc<Binary>> {
        let in_sysroot = self.sysroot.join(path.trim_start_matches('/'));
        let binary = if in_sysroot.is_file() {
            Binary::read(&in_sysroot, path.into())
        } else {
            Binary::read(
                path.as_ref(),
                format!("/usr/local/lib/{}", file_name(path.as_ref())),
            )
        };
        binary.map(Rc::new)
    }

    fn load(&mut self, binary: Rc<Binary>, bias: u64) {
        for mapping in binary.mappings(bias) {
            self.steps
                .push(Step::Map(Box::new(mapping), binary.clone()));
        }
    }
}

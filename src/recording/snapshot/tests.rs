use crate::address::RuntimeAddress;
use crate::recording::{IGNORED_UNIT, Lookup, Recording, Window};

const INIS: [(&str, &str); 5] = [
    (
        "snapshot.ini",
        "[device_list]\na=cpu.ini\nb=etm.ini\nc=stm.ini\n[trace]\nmetadata=trace.ini\n",
    ),
    (
        "cpu.ini",
        "[device]\nname=cpu_0\nclass=core\ntype=Cortex-A53\n\
        [dump1]\nfile=code\naddress=0x1000\noffset=4\nlength=8\n[dump2]\nfile=code\naddress=0x1004\n",
    ),
    (
        "etm.ini",
        "[device]\nname=etm\nclass=trace_source\ntype=ETM4\n\
        [regs]\nTRCCONFIGR(0x4)=0\nTRCIDR0=1\nTRCIDR2=2\nTRCTRACEIDR(id:0x10)=0x10\n",
    ),
    (
        "stm.ini",
        "[device]\nname=stm\nclass=trace_source\ntype=STM\n[regs]\nSTMTCSR=0x200005\n",
    ),
    (
        "trace.ini",
        "[trace_buffers]\nbuffers=b0\n[b0]\nname=etb\nfile=trace\nformat=coresight\n\
        [source_buffers]\netm=etb\nstm=etb\n[core_trace_sources]\ncpu_0=etm\n",
    ),
];

fn open(edit: impl Fn(&str) -> String) -> crate::Result<Recording> {
    let inis = INIS.map(|(name, text)| (name, edit(text)));
    let mut files: Vec<_> = inis
        .iter()
        .map(|(name, text)| (*name, text.as_bytes()))
        .collect();
    files.extend([("code", &[1; 16][..]), ("trace", &[2; 32][..])]);
    Recording::from_snapshot_files(&files)
}

#[test]
fn ini_files_mean_the_same_however_they_are_saved() {
    let edits: [fn(&str) -> String; 5] = [
        str::to_owned,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| {
            text.replace('\n', " ; why\n# a=b\n\n\t")
                .replace('=', " = ")
        },
        |text| {
            text.replace("[d", "[ D")
                .replace("name=etm", "NAME=ETM")
                .replace("0x", "0X")
        },
        |text| {
            text.replace("TRC", "trc")
                .replace("=code", "=\"code\"")
                .trim_end()
                .to_owned()
        },
    ];
    for edit in edits {
        let recording = open(edit).unwrap();
        assert_eq!(recording.units.len(), 1);
        assert_eq!(
            [recording.sinks[0][0x10], recording.sinks[0][0x20]],
            [Some(0), Some(IGNORED_UNIT)]
        );
        assert_eq!(
            recording.bytes(recording.fragments[0].extents[0].clone()),
            [2; 32]
        );
        assert_eq!(recording.content().len(), 7);

        let memory = recording.kernel(0).unwrap();
        let offset = |ip| match memory.lookup(RuntimeAddress(ip), Window { start: 0, end: 0 }) {
            Lookup::One(index) => memory
                .mappings
                .get(index as usize)
                .map(|m| m.offset.0 + ip - m.start.0),
            _ => None,
        };
        assert_eq!(
            [0x1000, 0x1007, 0x1008, 0x1014].map(offset),
            [Some(4), Some(11), Some(4), None]
        );
    }
}

#[test]
fn what_cannot_be_decoded_is_refused_by_name() {
    for (old, new, cause) in [
        ("=coresight", "=dstream_coresight", "DSTREAM"),
        ("Cortex-A53", "Cortex-M55", "Cortex-M"),
        ("(0x4)=0", "=0x10000", "data trace"),
        ("TRCIDR0=1", "", "etm.ini: [regs] lacks TRCIDR0"),
        ("=0x1000", "=1000h", "cpu.ini: address is \"1000h\""),
        ("file=trace", "file=gone", "cannot read \"gone\""),
    ] {
        let error = open(|text| text.replace(old, new))
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

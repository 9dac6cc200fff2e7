//! The packets of a Perfetto trace, each encoded as a field of `Trace`.

use crate::export::protobuf::Message;

/// Field numbers, by message.
mod field {
    pub const TRACE_PACKET: u64 = 1;
    pub const PACKET_TIMESTAMP: u64 = 8;
    pub const PACKET_SEQUENCE_ID: u64 = 10;
    pub const PACKET_EVENT: u64 = 11;
    pub const PACKET_TRACK: u64 = 60;
    pub const TRACK_UUID: u64 = 1;
    pub const TRACK_PROCESS: u64 = 3;
    pub const TRACK_THREAD: u64 = 4;
    pub const PROCESS_PID: u64 = 1;
    pub const PROCESS_NAME: u64 = 6;
    pub const THREAD_PID: u64 = 1;
    pub const THREAD_TID: u64 = 2;
    pub const THREAD_NAME: u64 = 5;
    pub const EVENT_ANNOTATION: u64 = 4;
    pub const EVENT_TYPE: u64 = 9;
    pub const EVENT_TRACK: u64 = 11;
    pub const EVENT_NAME: u64 = 23;
    pub const ANNOTATION_UINT: u64 = 3;
    pub const ANNOTATION_NAME: u64 = 10;
}

const SLICE_BEGIN: u64 = 1;
const SLICE_END: u64 = 2;
const THE_SEQUENCE: u64 = 1;

pub fn process(pid: u64, name: &str) -> Message {
    // A thread's track is its ID, which the main thread shares with the process.
    let uuid = pid | 1 << 32;
    let process = Message::new()
        .int(field::PROCESS_PID, pid)
        .bytes(field::PROCESS_NAME, name);
    track(uuid, field::TRACK_PROCESS, process)
}

pub fn thread(pid: u64, tid: u64, name: &str) -> Message {
    let thread = Message::new()
        .int(field::THREAD_PID, pid)
        .int(field::THREAD_TID, tid)
        .bytes(field::THREAD_NAME, name);
    track(tid, field::TRACK_THREAD, thread)
}

pub fn begin(tid: u64, timestamp: u64, name: &str, instructions: u64) -> Message {
    let annotation = Message::new()
        .bytes(field::ANNOTATION_NAME, "instructions")
        .int(field::ANNOTATION_UINT, instructions);
    let details = Message::new()
        .bytes(field::EVENT_NAME, name)
        .bytes(field::EVENT_ANNOTATION, annotation);
    event(tid, timestamp, SLICE_BEGIN, details)
}

pub fn end(tid: u64, timestamp: u64) -> Message {
    event(tid, timestamp, SLICE_END, Message::new())
}

fn track(uuid: u64, kind: u64, descriptor: Message) -> Message {
    let track = Message::new()
        .int(field::TRACK_UUID, uuid)
        .bytes(kind, descriptor);
    packet(Message::new().bytes(field::PACKET_TRACK, track))
}

fn event(tid: u64, timestamp: u64, kind: u64, details: Message) -> Message {
    let event = details
        .int(field::EVENT_TYPE, kind)
        .int(field::EVENT_TRACK, tid);
    packet(
        Message::new()
            .int(field::PACKET_TIMESTAMP, timestamp)
            .bytes(field::PACKET_EVENT, event),
    )
}

fn packet(contents: Message) -> Message {
    let packet = contents.int(field::PACKET_SEQUENCE_ID, THE_SEQUENCE);
    Message::new().bytes(field::TRACE_PACKET, packet)
}

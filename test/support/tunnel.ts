import { FrameWriter, KIND } from '../../src/tunnel/frames.js';

/** Each of the list is a kind, by name or number, a call's number and a payload. */
export function frames(...list) {
  const writer = new FrameWriter();
  for (const [kind, call, payload] of list) writer.write(KIND[kind] ?? kind, call, payload);
  const batches = [];
  while (writer.size > 0) batches.push(writer.take());
  return Buffer.concat(batches);
}

export function echo(call) {
  call.accept();
  call.pipe(call);
}

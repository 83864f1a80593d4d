// The least that any Node program must do to forward connections encrypted: it shares one connection among them, in
// batches, under a fixed key. There is no handshake, lookup, access check or flow control for each connection.
//   front PORT|PATH [sealed]   takes connections, and passes them to the next process
//   middle PORT PATH           listens on PATH, and seals what it passes to PORT
//   back PORT                  opens them again, and dials the backend on PORT
import { createCipheriv, createDecipheriv } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

const CIPHER = ['chacha20-poly1305', Buffer.alloc(32), Buffer.alloc(12), { authTagLength: 16 }];
const OPTIONS = { host: '127.0.0.1', noDelay: true };
const HEADER = 8;
const [OPEN, DATA, CLOSE] = [0, 1, 2];
const NOTHING = Buffer.alloc(0);
const [role, next, option] = process.argv.slice(2);

const dial = (to) => connect(Number(to) ? { ...OPTIONS, port: to } : { path: to }).on('error', () => undefined);

function header(first, length) {
  const bytes = Buffer.allocUnsafe(HEADER);
  bytes.writeUInt32BE(first);
  bytes.writeUInt32BE(length, 4);
  return bytes;
}

/** Gives a function that takes bytes, and calls back with each header's first number and the pieces of its payload. */
function splitter(onFrame) {
  let [head, pieces, left] = [NOTHING, [], 0];
  return (chunk) => {
    for (let at = 0; at < chunk.length;) {
      const piece = chunk.subarray(at, at + (head.length < HEADER ? HEADER - head.length : left));
      at += piece.length;
      if (head.length === HEADER) {
        pieces.push(piece);
        left -= piece.length;
      } else {
        head = Buffer.concat([head, piece]);
        left = head.length === HEADER ? head.readUInt32BE(4) : Infinity;
      }
      if (left > 0) continue;
      onFrame(head.readUInt32BE(), pieces);
      [head, pieces] = [NOTHING, []];
    }
  };
}

function writeAll(socket, pieces) {
  socket.cork();
  for (const piece of pieces) socket.write(piece);
  socket.uncork();
}

function seal(pieces) {
  const cipher = createCipheriv(...CIPHER);
  const bytes = pieces.length > 2 ? [Buffer.concat(pieces)] : pieces;
  const sealed = bytes.map((piece) => cipher.update(piece));
  cipher.final();
  const length = sealed.reduce((sum, piece) => sum + piece.length, 0);
  return [header(0, length), ...sealed, header(1, 16), cipher.getAuthTag()];
}

function opener(onBytes) {
  let body;
  return splitter((isTag, pieces) => {
    if (!isTag) return void (body = pieces);
    const decipher = createDecipheriv(...CIPHER).setAuthTag(Buffer.concat(pieces));
    const plain = body.map((piece) => decipher.update(piece));
    decipher.final();
    onBytes(plain);
  });
}

/** Stops reading one socket while another is full. */
function holdBack(from, to) {
  if (!to.writableNeedDrain || from.isPaused()) return;
  const resume = () => (to.off('drain', resume).off('close', resume), from.resume());
  from.pause();
  to.on('drain', resume).on('close', resume);
}

/** Carries connections over a trunk. Gives the function that adds one. */
function multiplex(trunk, isSealed) {
  const sockets = new Map();
  let batch = [];
  function flush() {
    if (batch.length > 0) writeAll(trunk, isSealed ? seal(batch) : batch);
    batch = [];
  }
  function send(kind, id, data = NOTHING) {
    if (batch.length === 0) setImmediate(flush);
    batch.push(header(4 * id + kind, data.length), data);
    if (data.length > 16_384) flush();
  }
  function add(id, socket) {
    sockets.set(id, socket);
    socket.on('data', (data) => (send(DATA, id, data), holdBack(socket, trunk)));
    socket.on('error', () => undefined).on('close', () => sockets.delete(id) && send(CLOSE, id));
    if (role === 'front') send(OPEN, id);
  }
  const read = splitter((first, pieces) => {
    const [kind, id] = [first % 4, first >>> 2];
    const socket = sockets.get(id);
    if (kind === OPEN) add(id, dial(next));
    else if (kind === CLOSE && sockets.delete(id)) socket.end();
    else if (socket) {
      writeAll(socket, pieces);
      holdBack(trunk, socket);
    }
  });
  trunk.on('data', isSealed ? opener((pieces) => pieces.forEach(read)) : read);
  return add;
}

function relay(near) {
  const far = dial(next);
  const open = opener((pieces) => writeAll(near, pieces));
  near.on('data', (data) => (writeAll(far, seal([data])), holdBack(near, far)));
  far.on('data', (data) => (open(data), holdBack(far, near)));
}

function front() {
  const add = multiplex(dial(next), option === 'sealed');
  let id = 0;
  return (socket) => add(++id, socket);
}

const handlers = { front, middle: () => relay, back: () => (trunk) => multiplex(trunk, true) };
const server = createServer(OPTIONS, handlers[role]());
await once(server.listen(role === 'middle' ? { path: option } : { ...OPTIONS, port: 0 }), 'listening');
console.log(JSON.stringify({ at: String(server.address().port ?? option) }));

// node delaying-proxy.js PORT TARGET MILLISECONDS: passes bytes between loopback ports, each way that much later.
import { connect, createServer } from 'node:net';

const [port, target, delay] = process.argv.slice(2).map(Number);
/** What the path holds each way. Without a limit, a sender with no window of its own could fill this process. */
const MOST_IN_FLIGHT = 16 * 2 ** 20;

function carry(from, to) {
  let inFlight = 0;
  function arrived(length) {
    inFlight -= length;
    if (inFlight < MOST_IN_FLIGHT) from.resume();
  }
  from.on('data', (chunk) => {
    inFlight += chunk.length;
    if (inFlight >= MOST_IN_FLIGHT) from.pause();
    setTimeout(() => to.write(chunk, () => arrived(chunk.length)), delay);
  });
  from.on('end', () => setTimeout(() => to.end(), delay)).on('error', () => to.destroy());
}

const options = { noDelay: true, allowHalfOpen: true };
createServer(options, (near) => {
  const far = connect({ host: '127.0.0.1', port: target, ...options });
  carry(near, far);
  carry(far, near);
}).listen(port, '127.0.0.1', () => console.log('listening'));

// Asks a URL again and again, a few at a time, until its input ends or five minutes pass. Then it prints what it got.
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const [url] = process.argv.slice(2);
const deadline = Date.now() + 300_000;
const answers = {};
let asking = true;
process.stdin.resume().on('end', () => (asking = false));

const ask = () =>
  new Promise((resolve) =>
    get(url, { agent: false }, (response) =>
      resolve(response.statusCode === 200 ? text(response) : `HTTP ${response.resume().statusCode}`),
    ).on('error', ({ code }) => resolve(code)),
  );

async function keepAsking() {
  while (asking && Date.now() < deadline) {
    const answer = await ask();
    answers[answer] = (answers[answer] ?? 0) + 1;
    await sleep(20);
  }
}

await Promise.all([keepAsking(), keepAsking(), keepAsking()]);
console.log(JSON.stringify(answers));

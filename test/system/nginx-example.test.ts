import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Process, ROOT, freePort, httpRequest, listening, serve } from '../support/cli.js';
import { later, temporaryDirectory } from '../support/dispose.js';
import { Lan } from '../support/namespaces.js';
import { eventually } from '../support/wait.js';

test("the nginx example follows a service's instances, and takes only a host and port from a URL", async () => {
  const [node, directory, port] = [await serve(), temporaryDirectory(), await freePort()];
  const [config, servers, pid] = ['nginx.conf', 'web.servers', 'pid'].map((name) => join(directory, name));
  const example = readFileSync(join(ROOT, 'examples/nginx.conf'), 'utf8');
  writeFileSync(config, `pid ${pid};\n${example.replace('listen 8080;', `listen 127.0.0.1:${port}; access_log off;`)}`);
  writeFileSync(servers, 'server 127.0.0.1:1 down;\n');
  const nginx = new Process(['nginx', '-c', config, '-e', 'stderr', '-g', 'daemon off;']);
  later(() => nginx.kill('SIGTERM'));
  await eventually(() => existsSync(pid));
  const script = join(ROOT, 'examples/nginx-upstream.sh');
  node.start(['watch', '--name', 'web', '--exec', `sh ${script} ${servers} -c ${config} -e stderr`]);

  const ask = async () => {
    const { status, text } = await httpRequest({ host: '127.0.0.1', port, agent: false });
    return status === 200 ? text() : status;
  };
  const answers = (expected) =>
    eventually(async () => expect([...new Set([await ask(), await ask(), await ask()])].sort()).toEqual(expected));
  for (const instance of ['a', 'b']) {
    const backend = await listening(createServer((_, response) => response.end(instance)));
    await node.register('web', '--instance', instance, '--url', `http://127.0.0.1:${backend}/path`);
  }
  await node.register('web', '--instance', 'odd', '--url', 'http://a;deny:80');
  await answers(['a', 'b']);
  await node.json(['drain', 'web', '--instance', 'a']);
  await answers(['b']);
  await node.json(['drain', 'web', '--instance', 'b']);
  await answers([502]);
});

test("watch --exec leaves out another host's loopback URL, with a node and without", async () => {
  const lan = new Lan();
  const [proxy, web] = [await lan.host(), await lan.host()];
  for (const host of [proxy, web]) await host.serve();
  await proxy.join(web);
  const register = (host, instance, url) => host.register('web', '--instance', instance, '--url', url);
  const handed = (watcher, urls) =>
    watcher.until(
      () =>
        watcher.lines
          .at(-1)
          ?.map(({ metadata }) => metadata.url)
          .sort()
          .join() === urls.sort().join(),
    );
  await register(web, 'a', 'http://localhost:81');
  await register(web, 'b', `http://${web.ip}:82`);
  await register(proxy, 'c', 'http://localhost:83');
  const watch = ['watch', '--name', 'web', '--exec', 'cat'];
  const [byNode, byClient] = [
    proxy.start(watch),
    proxy.start([...watch, '--peer', `${web.ip}:9876`, '--provider', web.key]),
  ];
  await handed(byNode, [`http://${web.ip}:82`, 'http://localhost:83']);
  await handed(byClient, [`http://${web.ip}:82`]);
  await register(web, 'b', 'http://0.0.0.0:82');
  await handed(byNode, ['http://localhost:83']);
  await handed(byClient, []);
});

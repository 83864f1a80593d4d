/** Tests a tag against a pattern in which `*` stands for any text. It never backtracks. */
export function tagTest(pattern: string): (tag: string) => boolean {
  const [head = '', ...middle] = pattern.split('*');
  const tail = middle.pop();
  if (tail === undefined) return (tag) => tag === pattern;
  const parts = middle.filter((part) => part !== '');
  return (tag) => {
    if (!tag.startsWith(head) || !tag.endsWith(tail)) return false;
    let position = head.length;
    for (const part of parts) {
      position = tag.indexOf(part, position);
      if (position < 0) return false;
      position += part.length;
    }
    return position <= tag.length - tail.length;
  };
}

export function anyTagTest(patterns: readonly string[]): (tag: string) => boolean {
  const exact = new Set(patterns);
  const wild = patterns.filter((pattern) => pattern.includes('*')).map(tagTest);
  return (tag) => exact.has(tag) || wild.some((test) => test(tag));
}

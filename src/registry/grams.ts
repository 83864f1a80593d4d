/**
 * Runs of three characters, by which names are indexed. Each is packed into a small integer, which costs no memory
 * and no hashing. Two runs can share one, so a match by grams still has to be checked.
 */
export const GRAM = 3;
const BITS = 10;

const maskOf = (characters: number): number => (1 << (BITS * characters)) - 1;

/** Every run in a name. A shorter name is its own gram. */
export function gramsOf(name: string): number[] {
  const grams: number[] = [];
  for (let index = 0, gram = 0; index < name.length; index++) {
    gram = ((gram << BITS) | (name.charCodeAt(index) & maskOf(1))) & maskOf(GRAM);
    if (index >= GRAM - 1 || index === name.length - 1) grams.push(gram);
  }
  return grams;
}

/** Tests whether a gram may hold a text that is shorter than one. */
export function gramTest(part: string): (gram: number) => boolean {
  const [wanted] = gramsOf(part);
  const mask = maskOf(part.length);
  return (gram) => [0, 1, 2].some((place) => ((gram >> (BITS * place)) & mask) === wanted);
}

// `cosmiconfig()` would first run `.config/config.js` from the working directory. Its Explorer does no such thing.
import { Explorer } from 'cosmiconfig/dist/Explorer.js';
import { parseDocuments } from '../formats/documents.js';
import { invalid, LeylineError, systemCauseOf } from '../util/errors.js';
import { read } from '../util/schema.js';
import { SettingsSchema, type Settings } from '../model/settings.js';

/** Checked here, before cosmiconfig sees it, so that `$import` is an unknown key like any other. */
function loadData(path: string, content: string): Partial<Settings> {
  const [document = {}, ...more] = parseDocuments(content.replace(/^\uFEFF/, ''), path);
  if (more.length > 0) throw invalid(`${path} holds more than one document`);
  return read(SettingsSchema, document, path);
}

/** Reads a config file as data, whatever it is called. */
export async function readConfigFile(path: string): Promise<Partial<Settings>> {
  const explorer = new Explorer({
    moduleName: 'leyline',
    searchPlaces: [],
    searchStrategy: 'none',
    loaders: { default: loadData },
    transform: (result) => result,
    cache: false,
    ignoreEmptySearchPlaces: false,
    metaConfigFilePath: null,
    mergeImportArrays: false,
    mergeSearchPlaces: false,
  });
  try {
    return ((await explorer.load(path))?.config as Partial<Settings> | undefined) ?? {};
  } catch (error) {
    throw error instanceof LeylineError ? error : invalid(`cannot read ${path}: ${systemCauseOf(error)}`);
  }
}

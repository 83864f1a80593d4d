import { disposeAll } from './dispose.js';

afterEach(disposeAll, 30_000);

"""The words in which scripts say that they failed, or that all is well. Each is a pattern for lower-case text."""

# ruff: noqa: RUF001 (other alphabets are meant)

# Words that name a failure. They are also what summaries count, as in "errors: 0".
FAILURE = r"""
    \b(?: err | errors? | errno | fail(?:s|ed|ure|ures|ing)? | fatal | exceptions? | critical | problems? | panic
        | erreurs? | [ée]checs? | [ée]chou\w+ | probl[èe]m[ea]s? | errores | erros? | errore | errori | eroare | erori
        | fall[oóa]s? | fallid\w+ | fallit\w+ | falh\w+ | e[sș]uat\w* | \w*fehler | fehlgeschlagen | gescheitert
        | \w*fout(?:en)? | mislukt | fejl | feil | misslyckades | b[łl][ąaęe]d(?:y|[óo]w)? | chyb[ay] | selhal\w*
        | hiba | sikertelen | hata(?:s[ıi]|l[ıi])? | ba[şs]ar[ıi]s[ıi]z | gagal | kesalahan | gre[šs]ka | virhe
        | lỗi | thất\ bại | ошибк\w+ | ошибок | сбой | неудач\w+ | помилк\w+ | грешка | σφάλμα | خطا | خطأ | فشل
        | ناموفق | שגיאה )\b
    | 失败 | 失敗 | 错误 | 錯誤 | 出错 | 异常 | 異常 | エラー | 실패 | 오류 | 에러 | ผิดพลาด | ล้มเหลว
"""

# Something could not be done.
INABILITY = r"""
    \b(?: (?:did|was|is)\ ?n[o']?t\ (?:able\ )?(?:to\ |be\ )?
          (?:connect|open|read|writ|load|find|found|creat|get|sen[dt]|work|respond|start|sav|match|exist|set|valid)\w*
        | (?:was|were)\ ?n[o']t\ (?!changed|modified|updated|needed|scheduled|triggered|reached|enabled|used)\w+ed
        | not\ (?:loading|working|opening|connecting) | no\ se\ (?:recibi|obtuv|logr)[óo]
        | could\ ?n[o']?t | can\ ?not | can'?t | unable | not\ (?:able|possible) | impossible | imposs?[íi]b?[vi]\w+
        | imposible | no\ se\ (?:pudo|puede|ha\ podido|pudieron|pueden) | n[ãa]o\ (?:foi|[ée])\ poss[íi]vel
        | n'a\ pas\ pu | ne\ peut\ pas | non\ (?:riesco|posso|pu[òo]i?|[èe]\ possibile|riuscit\w) | nicht\ m[öo]glich
        | k[oa]nn(?:te|ten)?\ (?:\S+\ ){0,6}(?:nicht|keine?) | k[ao]n\ (?:\S+\ ){0,4}(?:niet|geen) | kunde\ inte
        | kunne\ ikke | nie\ (?:mo[żz]na|mog[ęe]|uda[łl]o) | nelze | nepoda[řr]ilo | nem\ siker[üu]lt | nu\ se\ poate
        | \w+[ae]m[ae]d[ıi] | tidak\ (?:dapat|bisa) | không\ thể | не\ (?:удалось|удается|могу|может|вдалося)
        | невозможно )\b
    | 无法 | 無法 | 不能 | できません | 수\ 없
"""

# The script, or its request, was turned away.
REFUSAL = r"""
    \b(?: denied | deny | forbidden | unauthori[sz]ed | refused | not\ (?:allowed|authori[sz]ed|permitted|logged\ in)
        | no\ (?:direct\ )?(?:\w+\ )?(?:access|permissions?) | restricted\ (?:access|area) | hacking\ attempt | go\ away
        | access\ (?:is\ )?(?:restricted|prohibited) | direct\ (?:\w+\ )?access
        | only\b.{0,40}\b(?:cli|command.line|console|shell|cron(?:job|tab)?)
        | (?:cli|command.line|console)\ (?:\w+\ )?only
        | (?:from|via|in)\ (?:the\ |a\ )?(?:cli|command.line)(?:\ mode)?[.!]*$
        | (?:s[oó]lo|apenas|somente|uniquement|nur|alleen|только)\b.{0,50}
            \b(?:cli|comandos?|commande|consol[ae]|kommandozeile|консоли)
        | refus[ée]e? | interdit | non\ autoris[ée] | denegado | no\ (?:autorizado|permitido) | prohibido | negad[oa]
        | negato
        | n[ãa]o\ (?:autorizado|permitido) | verweigert | verboten | nicht\ erlaubt | kein\ zugriff | geweigerd
        | geen\ toegang | brak\ dost[ęe]pu | ditolak | yetkisiz | reddedildi | запрещ\w+ | нет\ доступа )\b
    | 拒绝 | 禁止 | 无权 | 非法
"""

# Something that the script needs is absent or wrong.
FAULT = r"""
    \b(?: invalid | incorrect | illegal | malformed | corrupt(?:ed)? | wrong | bad | unsupported | unexpected | mismatch
        | missing | undefined | unreachable | unavailable | unreadable | insufficient | timed\ out | gone\ away
        | sqlstate | division\ by\ zero | call\ to\ a\ member\ function
        | unknown\ (?:\w+\ )?(?:database|host|column|table|option|command|action|argument|parameter|mode|type|task|user)
        | (?:does\ )?not\ (?:a\ |an\ )?(?:found|exists?|set|defined|configured|installed|loaded|valid|writ[e]?able
            |readable|supported|specified|provided|given|reachable|connected|responding|directory|file
            |enough\ (?:disk|space|memory|arg\w+))
        | doesn'?t\ exist | no\ such | no\ space | disk\ (?:is\ )?full | out\ of\ memory | is\ down
        | too\ many\ connections | duplicate\ entry | ^timeout$ | (?:http|status)(?:\ code)?:?\ [45]\d\d
        | (?:connection|gateway|request|read)\ time-?out | lost\ connection | connection\ (?:lost|reset)
        | (?<!no\ )(?:is|are)\ (?:required|needed) | required(?=[;:.!]|$) | requires | must
        | needs?\ (?:an?|to\ be|root|php)
        | please\ (?!wait|note|stand|be\ |see)\w+ | dying | rolled\ back | ^usage(?=:\ *\D)
        | (?:token|key|licen[sc]e|session|certificate|password)\ (?:has\ |is\ )?expired
        | (?:no|empty)\ (?:valid\ )?(?:\w+\ )?(?:database|db|connection|config\w*|key|token|credentials
                |response|password
                |settings|id|url|host)
            (?=\W*(?:$|\d)|[,.!:]|\ (?:file|found|set|available|configured|defined|from|in|for|to\ (?!be|clean|send)))
        | (?:database|db|config\w*|variable|setting|parameter|argument)\ (?:\S+\ )?is\ empty | (?:is|are)n'?t\ available
        | not\ (?:yet\ supported|available|properly|executable|accessible|recogni[sz]ed) | does\ ?n[o']t\ support
        | (?:server|site|api|service|db|database|host)\ (?:seems\ |appears\ )?(?:down|offline)
        | ^\W*(?:unknown?|unrecogni[sz]ed|too\ (?:many|few)|oops|sorry|abort(?:ed|ing)?) | expected\b.*\bgot
        | (?:script|job|cron|process|import|sync|backup|execution)\ aborted | is\ null | harus
        | does\ ?n[o']t\ have\ (?:an?\ |the\ )?(?:column|field|key|permission|access)
        | no\ hay\ conex\w+ | sem\ conex[ãa]o | pas\ de\ connexion | tidak\ ada\ (?:db|database|koneksi)
        | make\ sure | (?:quota|limit)\ exceeded | broken | crashed | ^(?:uso|utilisation|aufruf)(?=:) | necessari[oa]
        | obligatori[oa]
        | obrigat[óo]ri[oa] | requerid[oa] | requise? | erforderlich | vereist | wymagan[yae] | требуется | por\ favor
        | per\ favore | veuillez | bitte | indisponible | indispon[íi]vel | (?:no|non)\ disponibi?le | недоступ\w+
        | no\ \w+(?:\ \w+)?\ (?:specified|given|provided|supplied|selected)
        | (?:key|token|response|url|password)\ is\ empty
        | inv[áa]lid[oae]s? | incorrect[oae] | incorret[oa] | introuvable | manquante?s? | inexist\w+ | n'existe\ pas
        | non\ (?:trouv[ée]e?|trovat[oa]|valid[oae]|configur\w+|d[ée]fini) | mancante | errat[oa] | faltan? | ausente
        | (?:no|n[ãa]o)\ (?:encontrad[oa]|existe|configurad[oa]|v[áa]lid[oa]|definid[oa])
        | no\ se\ (?:encuentra|encontró)\ (?:el|la)
        | ung[üu]ltig\w* | falsch\w* | fehlt | nicht\ (?:gefunden|erreichbar|lesbar|beschreibbar|konfiguriert|gesetzt)
        | keine\ \w*verbindung | ongeldig\w* | ontbreekt | niet\ gevonden | geen\ verbinding | nieprawid[łl]ow\w+
        | brak\ (?:po[łl][ąa]czenia|pliku) | neplatn\w+ | ge[çc]ersiz | tidak\ (?:valid|ditemukan) | thiếu
        | vui\ lòng\ (?:nhập|chọn)
        | không\ (?:hợp\ lệ|chính\ xác|tồn\ tại) | неверн\w+ | некорректн\w+ | не\ (?:знайден|найден|указан|задан)[ао]?
        | отсутствует | нет\ (?:соединения|подключения) )\b
    | 不正确 | 不存在 | 无效 | 未配置 | 未设置 | 未找到 | 请先 | 缺少 | 超时 | 見つかりません | 不正
"""

# The script stood back for a good reason, or will try again, however it words that.
STANDING_BACK = r"""
    \balready\ (?:running|in\ progress|locked|started|active|ran|run|been|sent|done|processed|up.to.date|executed)
    | \bstill\ running | \b(?:another|other|previous)\ (?:\w+\ )?(?:instance|process|copy|run|job|cron|worker)\b
    | \b(?:get|obtain|acquire|gain)\ (?:the\ |an?\ )?(?:exclusive\ )?lock\b(?!\ ?file) | \bnothing\ to\ \w+
    | \bnot\ due\b
    | \b(?:trying\ again|retrying|continuing|using\ (?:the\ )?(?:default|cache)\w*|falling\ back)\b
    | \bl[äa]uft\ (?:bereits|noch) | \bd[ée]j[àa]\ en\ cours | \b(?:ya|j[áa])\ (?:est[áa]|se\ est[áa])
    | \b(?:ya|j[áa])\ (?:\w+\ ){0,3}(?:en\ ejecuci[óo]n|em\ execu[çc][ãa]o) | уже\ (?:запущ|выполн)
"""

# There was no work, which is said with the words for something missing.
NO_WORK = r"""
    \b(?:(?:new|pending|due)\ \w+|records|rows|orders|jobs|tasks|messages|e?mails|items|results|updates
        |posts|entries|users)\ (?:\w+\ )?not\ found
    | \b(?:no|not|nothing|nessun\w?|ningun\w?|aucune?|keine?)\b(?:\ \w+){0,3}
        \ (?:required|needed|missing|necessari[oa]|requise?|erforderlich)\b
    | \b(?:updates?|version)\ (?:is\ |are\ )?not\ available | \b(?:as|was)\ expected\b
    | \bfind\ (?:any\ )?(?:new|pending|due|more)\b
"""

SUCCESS = r"""
    \b(?: ok | done | success(?:ful|fully)? | succeeded | complete[d]? | finished | up.to.date | all\ good | passed
        | termin[ée]e?s? | succ[èe]s | [ée]xito | exitosa\w* | completad[oa] | finalizad[oa] | sucesso | conclu[íi]d[oa]
        | completat[oa] | erfolgreich | fertig | abgeschlossen | voltooid | klaar | zako[ńn]czon\w | hotovo | selesai
        | berhasil | tamamland[ıi] | thành\ công | успешно | готово | завершен\w* )\b
    | 成功 | 完成 | 完了 | 완료
"""
